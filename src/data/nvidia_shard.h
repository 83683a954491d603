// The pre-masked shards that NVIDIA's create_pretraining_data.py writes.
#pragma once

#include <cstdint>

#include "core/files.h"
#include "data/samples.h"

namespace bert {

struct ShardHeader {
  int64_t rows = 0;
  int64_t width = 0;        // tokens per row, with padding
  int64_t predictions = 0;  // masked positions per row, with padding
  int64_t file_bytes = 0;

  bool operator==(const ShardHeader&) const = default;
};

// What the model and the phase can take.
struct RowLimits {
  int64_t vocab_size = 0;
  int64_t type_vocab_size = 0;
  int64_t length = 0;
  bool sentence_task = true;  // without it the labels are not read
};

ShardHeader read_nvidia_header(const Path& path, const RowLimits& limits);

// Checks every row. A fault names the file and the row, counted from 0 as in h5py.
Samples read_nvidia_rows(const Path& path, const ShardHeader& header, int64_t first, int64_t count,
                         const RowLimits& limits);

}  // namespace bert
