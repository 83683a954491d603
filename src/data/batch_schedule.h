// The size of the global batch at each step of a phase.
#pragma once

#include <cstdint>
#include <string>

namespace bert {

enum class BatchUnit { sequences, tokens };

// A batch is the stream's next samples: this many, or as many whole ones as have up to this many real tokens.
struct BatchSize {
  // With samples of this mean length.
  int64_t sequences(double mean_length) const;

  int64_t count = 0;
  BatchUnit unit = BatchUnit::sequences;
};

// The batch grows linearly from `first_count` at step 1, and is full from the step after the warm-up.
struct BatchSchedule {
  static constexpr int64_t kMostWarmupSteps = 10'000'000;  // a forecast goes through them one by one

  // Steps count from 1.
  BatchSize at(int64_t step) const;
  bool varies() const { return full.unit == BatchUnit::tokens || warmup_steps > 0; }
  // How many full batches hold as much as the phase's first `steps` batches.
  double full_batches_in(int64_t steps) const;
  // Such as "64" or "4096 tokens (from 512, over 100 steps)".
  std::string describe() const;

  BatchSize full;
  int64_t first_count = 0;
  int64_t warmup_steps = 0;
};

}  // namespace bert
