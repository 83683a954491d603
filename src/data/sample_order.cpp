#include "data/sample_order.h"

#include <numeric>

#include "core/shuffle.h"
#include "core/tensor.h"

namespace bert {

SampleOrder::SampleOrder(std::vector<int64_t> block_sizes, uint64_t key)
    : block_sizes_(std::move(block_sizes)),
      epoch_size_(std::accumulate(block_sizes_.begin(), block_sizes_.end(), int64_t{0})),
      key_(key) {}

SampleOrder::Window SampleOrder::window_at(int64_t position) const {
  const int64_t epoch = position / epoch_size_;
  const uint64_t epoch_key = child_key(key_, epoch);
  std::vector<int64_t> blocks(block_sizes_.size());
  std::iota(blocks.begin(), blocks.end(), 0);
  shuffle(blocks, child_key(epoch_key, 0));

  // Windows are made equal, so that the last is not left with a block or two and nothing to mix them with.
  const int64_t windows = ceil_div(std::ssize(blocks), kWindowBlocks);
  Window window{.first_position = epoch * epoch_size_};
  for (int64_t index = 0; window.end_position() <= position; ++index) {
    const int64_t first = std::ssize(blocks) * index / windows;
    const int64_t end = std::ssize(blocks) * (index + 1) / windows;
    window = {.first_position = window.end_position(),
              .first_turn = first,
              .blocks = {blocks.begin() + first, blocks.begin() + end},
              .key = child_key(epoch_key, index + 1),
              .epoch_key = epoch_key};
    for (const int64_t block : window.blocks) window.size += block_sizes_[block];
  }
  return window;
}

std::vector<SampleOrder::Row> SampleOrder::rows_of(const Window& window) const {
  std::vector<Row> rows;
  rows.reserve(window.size);
  for (int32_t index = 0; index < std::ssize(window.blocks); ++index) {
    for (int32_t row = 0; row < block_sizes_[window.blocks[index]]; ++row) rows.push_back({index, row});
  }
  shuffle(rows, window.key);
  return rows;
}

}  // namespace bert
