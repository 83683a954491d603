// A source whose samples lie in blocks. A block is what is read at once, and what an epoch shuffles first.
#pragma once

#include <cstdint>
#include <vector>

#include "data/sample_stream.h"

namespace bert {

class BlockSource : public SampleSource {
 public:
  virtual std::vector<int64_t> block_sizes() const = 0;
  // Whether a block's samples depend on the epoch's key.
  virtual bool is_drawn_afresh() const { return false; }
  // May be called from any thread. Only a source that has gaps may give fewer samples than the block's size.
  virtual Samples read_block(int64_t block, uint64_t epoch_key) const = 0;

  // In the order of data/sample_order.h. A rank reads whole blocks, and holds at most two windows of them.
  std::unique_ptr<SampleStream> open_stream(const StreamOptions& options) const final;
  Samples typical_samples(int64_t places) const final;
};

}  // namespace bert
