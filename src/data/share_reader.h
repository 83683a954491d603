// Cuts a stream of samples into global batches, and reads this rank's share of each.
#pragma once

#include <cstdint>
#include <memory>

#include "core/errors.h"
#include "data/sample_stream.h"

namespace bert {

// Which part of the stream a rank reads.
struct ReadingPlan {
  uint64_t order_key = 0;
  int64_t first_position = 0;
  int64_t batch_size = 0;
  int64_t batches = 0;
  int rank = 0;
  int ranks = 1;
};

class ShareReader {
 public:
  ShareReader(const SampleSource& source, const ReadingPlan& plan)
      : stream_(source.open_stream(
            {plan.order_key, plan.first_position + plan.batches * plan.batch_size, plan.rank, plan.ranks})),
        batch_size_(narrow<int32_t>(plan.batch_size)) {
    stream_->seek(plan.first_position);
  }

  // Each sample carries its slot in the global batch.
  Samples next() {
    Samples share;
    stream_->read(batch_size_, 0, share);
    return share;
  }
  bool read_ahead() { return stream_->read_ahead(); }

 private:
  std::unique_ptr<SampleStream> stream_;
  int32_t batch_size_;
};

}  // namespace bert
