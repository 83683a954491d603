// Tells how many steps a number of tokens will take in a mixture, and how much each source will have given by then.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "data/batch_divider.h"
#include "data/mixture.h"
#include "data/step_forecast.h"

namespace bert {

// It divides the steps as the run will, over a StepForecast of each source, and is exact where all those are.
class MixtureForecast {
 public:
  struct Use {
    double tokens = 0;
    double position = 0;
  };

  MixtureForecast(const Mixture& mixture, uint64_t order_key);

  // These four are as StepForecast's. The two about positions are only for a source that is alone.
  int64_t steps_for_tokens(const BatchSchedule& batches, int64_t tokens);
  int64_t steps_for_positions(const BatchSchedule& batches, int64_t end);
  double position_after(const BatchSchedule& batches, int64_t steps);
  double mean_length();
  // By source, in the phase's first steps.
  std::vector<Use> use_in(const BatchSchedule& batches, int64_t steps);

 private:
  struct Walk {
    int64_t steps = 0;
    SourceCounts samples;
    int64_t tokens = 0;
    double sequences_a_step = 0;  // in a full batch
  };

  StepForecast& only_source();
  // Takes steps until it has that many of them or that many tokens, or until the rest is just more of the same.
  Walk walk(const BatchSchedule& batches, int64_t most_steps, int64_t most_tokens);
  // The mean over all that the sources' forecasts read.
  double long_run_length();
  // Where that many more steps lead.
  SourceCounts samples_after(const Walk& done, int64_t more_steps) const;
  int64_t tokens_of(const SourceCounts& samples);

  std::vector<double> shares_;
  std::deque<StepForecast> sources_;
};

}  // namespace bert
