// Samples of many lengths, made in memory, with or without gaps between them.
#pragma once

#include <atomic>
#include <vector>

#include "data/block_source.h"
#include "data/sampling.h"

namespace bert::testing {

// A sample's first token tells it from the others of its epoch.
struct UnevenSource final : BlockSource {
  static constexpr int32_t kBlockSize = 50;

  UnevenSource(int64_t blocks, int32_t shortest, int32_t longest, int32_t gaps_in_a_block = 0)
      : blocks(blocks), shortest(shortest), longest(longest), gaps(gaps_in_a_block) {}

  int64_t epoch_positions() const { return blocks * kBlockSize; }
  std::vector<int64_t> block_sizes() const override {
    std::vector<int64_t> sizes(blocks, kBlockSize);
    return sizes;
  }
  bool is_drawn_afresh() const override { return draws_afresh; }
  bool has_gaps() const override { return gaps > 0; }
  Samples read_block(int64_t block, uint64_t /*epoch_key*/) const override {
    ++blocks_read;
    RandomStream random(block);
    Samples samples;
    for (int32_t row = 0; row < kBlockSize - gaps; ++row) {
      const std::vector<int32_t> tokens(random.between(shortest, longest),
                                        static_cast<int32_t>(block * kBlockSize + row));
      samples.add(tokens, std::vector<int32_t>(tokens.size()), {}, {}, 0);
    }
    return samples;
  }

  int64_t blocks;
  int32_t shortest, longest, gaps;
  bool draws_afresh = false;
  mutable std::atomic<int64_t> blocks_read = 0;
};

}  // namespace bert::testing
