// Reads shards whose rows are finished sequences: NVIDIA's, MLPerf's three kinds, llm-pytorch's, and LDDL's pairs.
#pragma once

#include <cstdint>

#include "data/hdf5_file.h"
#include "data/masker.h"
#include "data/shard.h"

namespace bert {

bool is_row_shard(const Hdf5File& file);

// It depends on the shape alone, so that the same rows give the same order however the file is compressed.
int64_t rows_per_block(int64_t rows, int64_t width);

ShardHeader read_row_header(const Hdf5File& file, const RowLimits& limits);

// Some rows of a shard. Reading checks each, and a fault names the file and the row, counted from 0 as in h5py.
struct RowRange {
  const Hdf5File& file;
  ShardLayout layout;
  int64_t first;
  int64_t count;
};

Samples read_premasked_rows(const RowRange& rows, const RowLimits& limits);
// Without a masker, nothing is masked.
Samples read_unmasked_rows(const RowRange& rows, const RowLimits& limits, Masker* masker);

}  // namespace bert
