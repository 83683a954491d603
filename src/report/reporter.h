// Passes each step's and each evaluation's numbers to everything that shows or stores them.
#pragma once

#include <optional>

#include "checkpoint/checkpoint_folder.h"
#include "report/health.h"
#include "report/progress_bar.h"
#include "report/tensorboard.h"

namespace bert {

// Tells one phase's story on rank 0: the log line, metrics.jsonl, TensorBoard and the progress bar.
class Reporter {
 public:
  // Forgets what an earlier job recorded after `start.step`, since those steps will be done again.
  Reporter(const Path& output_dir, const TrainerState& start, const BatchSchedule& batches,
           const std::vector<std::string>& hosts, double peak_flops);

  void step(const StepMetrics& metrics);
  // A value called SET/NAME is one of a named set, which has its own line in the log.
  void evaluation(int64_t step, NamedValues values);
  // So that no checkpoint is ahead of the metrics after a power cut.
  void sync() {
    with_retries([this] { metrics_.sync(); });
  }
  void finish() const;

 private:
  void watch(const StepMetrics& metrics);

  int phase_;
  bool batch_varies_;
  OutputFile metrics_;
  EventWriter events_;
  std::optional<ProgressBar> progress_;
  LossWatch loss_watch_;
  PaceWatch pace_watch_;
};

}  // namespace bert
