// One source's samples that have been read and not yet served. Every rank knows all their lengths, and holds only the
// samples that it has read itself.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "data/samples.h"

namespace bert {

struct GlobalBatch {
  int64_t size() const { return std::ssize(lengths); }
  // Its samples take the next slots.
  void append(GlobalBatch more);

  Samples share;                 // those that this rank has read, each with its slot
  std::vector<int32_t> lengths;  // by slot
  std::vector<int32_t> masked;   // likewise
};

class WaitingSamples {
 public:
  explicit WaitingSamples(int64_t first_position) : read_position_(first_position) {}

  int64_t size() const { return batch_.size(); }
  int64_t read_position() const { return read_position_; }
  // Of the first `count`.
  int64_t tokens_in(int64_t count) const { return tokens_before_[count] - tokens_before_.front(); }
  int64_t position_of(int64_t index) const { return positions_[index]; }

  // The stream's next positions, of which this rank has read `share`. A length of 0 is a gap.
  void add(Samples share, std::span<const int32_t> lengths, std::span<const int32_t> masked);
  // Removes the first `count`.
  GlobalBatch take(int64_t count);

 private:
  int64_t read_position_;
  GlobalBatch batch_;
  std::vector<int64_t> positions_;            // by slot
  std::vector<int64_t> tokens_before_ = {0};  // each slot, and last their end
};

}  // namespace bert
