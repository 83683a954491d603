// One source's samples that have been read and not yet served. Every rank knows all their lengths, and holds only the
// samples that it has read itself.
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "data/samples.h"

namespace bert {

struct GlobalBatch {
  int64_t size() const { return std::ssize(lengths); }

  Samples share;                 // those that this rank has read, each with its slot
  std::vector<int32_t> lengths;  // by slot
  std::vector<int32_t> masked;   // likewise
};

class WaitingSamples {
 public:
  explicit WaitingSamples(int64_t first_position) : read_position_(first_position) {}

  int64_t size() const { return std::ssize(lengths_); }
  int64_t read_position() const { return read_position_; }
  // Of the first `count`.
  int64_t tokens_in(int64_t count) const { return tokens_before_[count] - tokens_before_.front(); }
  int64_t position_of(int64_t index) const { return positions_[index]; }

  // The stream's next positions, of which this rank has read `share`. A length of 0 is a gap.
  void add(Samples share, std::span<const int32_t> lengths, std::span<const int32_t> masked);
  // Moves the first `count` to the batch's next slots.
  void serve(int64_t count, GlobalBatch& batch);

 private:
  // What this rank got of one read. It stays as it came, so that a sample is copied at most once.
  struct Read {
    Samples share;            // their slots count from `first_index`, without the gaps
    int64_t first_index = 0;  // among the waiting samples. It is negative once some of this read are served
    int64_t rows_served = 0;
  };

  void move_own_samples(int64_t count, GlobalBatch& batch);

  int64_t read_position_;
  std::deque<Read> reads_;
  std::vector<int32_t> lengths_;              // by index
  std::vector<int32_t> masked_;               // likewise
  std::vector<int64_t> positions_;            // likewise
  std::vector<int64_t> tokens_before_ = {0};  // each of them, and last their end
};

}  // namespace bert
