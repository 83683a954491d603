// Passes each step's and each evaluation's numbers to everything that shows or stores them.
#pragma once

#include <functional>
#include <optional>

#include "checkpoint/checkpoint_folder.h"
#include "report/health.h"
#include "report/progress_bar.h"
#include "report/tensorboard.h"

namespace bert {

// What lies before the phase, and before this launch.
struct RunSoFar {
  std::optional<int64_t> earlier_tokens;  // of the phases before, if they were counted
  std::function<double()> seconds;        // the wall-clock time of all launches, up to now
};

// Tells one phase's story on rank 0: the log line, metrics.jsonl, TensorBoard and the progress bar.
class Reporter {
 public:
  // Forgets what an earlier job recorded after `start.step`, since those steps will be done again.
  Reporter(const Config& config, const TrainerState& start, const BatchSchedule& batches,
           const std::vector<std::string>& hosts, double peak_flops, RunSoFar so_far);

  void step(const StepMetrics& metrics);
  // A value called SET/NAME is one of a named set, which has its own line in the log.
  void evaluation(int64_t step, NamedValues values);
  // So that no checkpoint is ahead of the metrics after a power cut.
  void sync() {
    with_retries([this] { metrics_.sync(); });
  }
  void finish() const;

 private:
  void log_step(const StepMetrics& metrics, double seconds);
  void watch(const StepMetrics& metrics);
  // With log.every_seconds, a terminal has the bar in place of the lines about steps.
  bool has_only_the_bar() const { return progress_ && line_seconds_ > 0; }

  int phase_;
  int64_t last_step_;
  RunSoFar so_far_;
  double line_seconds_;
  std::optional<Stopwatch> since_line_;  // absent before the first
  bool batch_varies_;
  OutputFile metrics_;
  EventWriter events_;
  std::optional<ProgressBar> progress_;
  LossWatch loss_watch_;
  PaceWatch pace_watch_;
};

}  // namespace bert
