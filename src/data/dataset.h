#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "data/nvidia_shard.h"

namespace bert {

// Samples in blocks: the unit that is read, and that an epoch shuffles first.
class BlockSource {
 public:
  virtual ~BlockSource() = default;

  virtual std::vector<int64_t> block_sizes() const = 0;
  // May be called from any thread.
  virtual Samples read_block(int64_t block) const = 0;
};

struct Shard {
  Path path;
  ShardHeader header;
};

class Dataset final : public BlockSource {
 public:
  // From the shape alone, so that the same rows give the same order however the file is compressed.
  static int64_t rows_per_block(const ShardHeader& header);

  Dataset(std::vector<Shard> shards, const RowLimits& limits);

  std::vector<int64_t> block_sizes() const override;
  Samples read_block(int64_t block) const override;

  const std::vector<Shard>& shards() const { return shards_; }
  int64_t rows() const;
  // Upper bounds for one sample.
  int64_t max_length() const;
  int64_t max_predictions() const;
  // Of the files' base names, sizes and row counts, so that a moved folder keeps it.
  std::string fingerprint() const;
  // What start-up reads: the first block, and the first of every shard whose rows may be too long.
  std::vector<int64_t> blocks_to_check() const;

 private:
  struct Block {
    size_t shard;
    int64_t first_row;
    int64_t rows;
  };

  std::vector<Shard> shards_;
  RowLimits limits_;
  std::vector<Block> blocks_;
};

}  // namespace bert
