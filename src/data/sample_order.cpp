#include "data/sample_order.h"

#include <algorithm>
#include <numeric>

#include "core/shuffle.h"
#include "core/tensor.h"

namespace bert {

SampleOrder::SampleOrder(std::vector<int64_t> block_sizes, uint64_t key, int64_t window_blocks)
    : block_sizes_(std::move(block_sizes)),
      epoch_size_(std::accumulate(block_sizes_.begin(), block_sizes_.end(), int64_t{0})),
      key_(key),
      windows_(ceil_div(std::ssize(block_sizes_), window_blocks)) {}

SampleOrder::Window SampleOrder::window_at(int64_t position) {
  if (const int64_t epoch = position / epoch_size_; epoch != epoch_) shuffle_epoch(epoch);
  const int64_t index = std::ranges::upper_bound(window_starts_, position) - window_starts_.begin() - 1;
  const uint64_t epoch_key = child_key(key_, epoch_);
  return {.first_position = window_starts_[index],
          .size = window_starts_[index + 1] - window_starts_[index],
          .first_turn = first_turn_of(index),
          .blocks = {epoch_blocks_.begin() + first_turn_of(index), epoch_blocks_.begin() + first_turn_of(index + 1)},
          .key = child_key(epoch_key, index + 1),
          .epoch_key = epoch_key};
}

void SampleOrder::shuffle_epoch(int64_t epoch) {
  epoch_ = epoch;
  epoch_blocks_.resize(block_sizes_.size());
  std::iota(epoch_blocks_.begin(), epoch_blocks_.end(), 0);
  shuffle(epoch_blocks_, child_key(child_key(key_, epoch), 0));

  // Windows are made equal, so that the last is not left with a block or two and nothing to mix them with.
  window_starts_ = {epoch * epoch_size_};
  for (int64_t index = 0; index < windows_; ++index) {
    int64_t end = window_starts_.back();
    for (int64_t turn = first_turn_of(index); turn < first_turn_of(index + 1); ++turn) {
      end += block_sizes_[epoch_blocks_[turn]];
    }
    window_starts_.push_back(end);
  }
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
