// Writes sentence pairs that another program has drawn, in NVIDIA's padded layout. Pairs that are still to be masked
// have no masked positions. The file names its tokenizer, as a token shard does.
#pragma once

#include <cstdint>
#include <vector>

#include "data/hdf5_file.h"
#include "data/hdf5_writer.h"
#include "tokenizer/tokenizer_files.h"

namespace bert {

// Whether we wrote it. One of a later version is refused.
bool is_pair_shard(const Hdf5File& file);

struct StoredPair {
  TokenSequence sequence;
  std::vector<int32_t> masked_positions;
  std::vector<int32_t> masked_ids;
  int32_t label = 0;
};

struct PairShardShape {
  void add(const StoredPair& pair);

  int64_t rows = 0;
  int64_t width = 0;
  int64_t predictions = 1;  // a dataset needs a column
  bool is_masked = false;
};

class PairShardWriter {
 public:
  // The pairs must be those that made the shape.
  PairShardWriter(const Path& path, const TokenizerFiles& tokenizer, const PairShardShape& shape);

  void add(const StoredPair& pair);
  void finish();

 private:
  // One dataset, and its rows that have yet to be written.
  struct Rows {
    void add(const std::vector<int32_t>& row);

    const char* dataset;
    int64_t width;
    std::vector<int32_t> values;
  };

  void flush();

  Hdf5Writer file_;
  PairShardShape shape_;
  std::vector<Rows> datasets_;
  std::vector<int32_t> ones_;
  int64_t added_ = 0;
  int64_t written_ = 0;
};

}  // namespace bert
