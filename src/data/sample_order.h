// The order in which samples are served. It depends only on a key and the block sizes, so any rank can find the sample
// at any position without reading those before it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace bert {

// Each epoch shuffles the blocks and cuts them into windows. Each window shuffles its blocks' rows together.
class SampleOrder {
 public:
  static constexpr int64_t kWindowBlocks = 32;

  struct Window {
    int64_t first_position = 0;  // in the stream
    int64_t size = 0;
    int64_t first_turn = 0;  // of blocks[0] in the epoch's list
    std::vector<int64_t> blocks;
    uint64_t key = 0;
    uint64_t epoch_key = 0;

    int64_t end_position() const { return first_position + size; }
    // Blocks are dealt to the ranks in turn.
    int reader_of(size_t index, int ranks) const { return static_cast<int>((first_turn + index) % ranks); }
  };

  struct Row {
    int32_t block_index;  // in Window::blocks
    int32_t row;
  };

  SampleOrder(std::vector<int64_t> block_sizes, uint64_t key, int64_t window_blocks = kWindowBlocks);

  // Takes no longer for a late position than for an early one.
  Window window_at(int64_t position);
  // In the order served.
  std::vector<Row> rows_of(const Window& window) const;

 private:
  void shuffle_epoch(int64_t epoch);
  // Of a window's first block in the epoch's list.
  int64_t first_turn_of(int64_t window) const { return std::ssize(block_sizes_) * window / windows_; }

  std::vector<int64_t> block_sizes_;
  int64_t epoch_size_;
  uint64_t key_;
  int64_t windows_;  // in each epoch
  // The latest epoch is kept, since a small window would spend longer on that shuffle than on its rows.
  int64_t epoch_ = -1;
  std::vector<int64_t> epoch_blocks_;
  std::vector<int64_t> window_starts_;  // in the stream, and last their end
};

}  // namespace bert
