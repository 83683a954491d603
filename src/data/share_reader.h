// Cuts a stream of samples into runs of one size, and reads this rank's share of each.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

#include "core/errors.h"
#include "data/sample_stream.h"

namespace bert {

// Which part of the stream a rank reads.
struct ReadingPlan {
  static constexpr int64_t kEndless = int64_t{1} << 61;

  int64_t end() const { return std::min(first_position + batches * batch_size, end_position); }
  // The positions in the batch that starts here.
  int64_t size_from(int64_t position) const { return std::min(batch_size, end_position - position); }

  uint64_t order_key = 0;
  int64_t first_position = 0;
  int64_t batch_size = 0;
  int64_t batches = 0;
  int rank = 0;
  int ranks = 1;
  int64_t end_position = kEndless;  // it cuts the last batch short
  int64_t window_blocks = SampleOrder::kWindowBlocks;
};

class ShareReader {
 public:
  ShareReader(const SampleSource& source, const ReadingPlan& plan)
      : stream_(source.open_stream({plan.order_key, plan.end(), plan.rank, plan.ranks, plan.window_blocks})),
        plan_(plan),
        position_(plan.first_position) {
    stream_->seek(position_);
  }

  // Each sample carries its slot in the batch.
  Samples next() {
    const auto size = narrow<int32_t>(plan_.size_from(position_));
    Samples share;
    stream_->read(size, 0, share);
    position_ += size;
    return share;
  }
  bool read_ahead() { return stream_->read_ahead(); }

 private:
  std::unique_ptr<SampleStream> stream_;
  ReadingPlan plan_;
  int64_t position_;
};

}  // namespace bert
