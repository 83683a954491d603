// Tells how many steps a number of tokens or epochs will take, without going through the data.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "data/batch_schedule.h"
#include "data/share_reader.h"

namespace bert {

// It reads the start of the phase's own stream, only as far as it must, and takes the rest to repeat those lengths. So
// an answer is exact if it lies within that start, or if all samples have one length.
class StepForecast {
 public:
  static constexpr int64_t kMostTokensRead = 1 << 24;  // about the blocks that a first step reads in any case
  static constexpr int64_t kMostEpochsRead = 256;      // each opens the files again, which is slow if they are tiny

  // `source` must outlive it.
  StepForecast(const SampleSource& source, uint64_t order_key, int64_t epoch_positions,
               int64_t most_tokens_read = kMostTokensRead, int64_t window_blocks = SampleOrder::kWindowBlocks);

  // The fewest steps that have this many real tokens.
  int64_t steps_for_tokens(const BatchSchedule& batches, int64_t tokens);
  // The fewest steps that serve every sample before this position.
  int64_t steps_for_positions(const BatchSchedule& batches, int64_t end);
  // Where the stream then stands.
  double position_after(const BatchSchedule& batches, int64_t steps);
  // Of the first samples. It is the same whatever else has been asked.
  double mean_length();
  // Of the stream's first `samples`.
  int64_t tokens_of(int64_t samples);
  // Of the sample with this index.
  int64_t position_of(int64_t sample);

 private:
  struct Walk {
    int64_t steps = 0;
    int64_t samples = 0;
    double pace = 0;  // what each later step adds, in the batch's unit
  };

  // Takes steps until it has that many of them or that many samples, or until the rest is just more of the same.
  Walk walk(const BatchSchedule& batches, int64_t most_steps, int64_t most_samples);
  int64_t steps_for_samples(const BatchSchedule& batches, int64_t samples);

  // The inverses of tokens_of() and position_of(). The first is the most samples that have no more than `tokens`.
  int64_t samples_within(int64_t tokens);
  int64_t samples_before(int64_t position);

  int64_t samples_read() const { return std::ssize(positions_); }
  // Returns false if it has read all that it may.
  bool read_more();

  const SampleSource& source_;
  ReadingPlan reading_;
  int64_t epoch_positions_;
  int64_t most_tokens_read_;
  std::optional<ShareReader> reader_;
  int64_t positions_read_ = 0;
  std::vector<int64_t> positions_;            // of each sample read
  std::vector<int64_t> tokens_before_ = {0};  // each sample read, and last their sum
};

}  // namespace bert
