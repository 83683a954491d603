#pragma once

#include <optional>

#include "core/stopwatch.h"
#include "data/prefetcher.h"
#include "train/phase_plan.h"
#include "train/reporter.h"
#include "train/stepper.h"

namespace bert {

// Trains one phase: steps, evaluations and checkpoints.
class PhaseLoop {
 public:
  // `state` says where to go on from, and follows the training.
  PhaseLoop(const World& world, const Config& config, const Device& device, Learner& learner, const PhasePlan& plan,
            TrainerState& state);

  // Trains up to and including `last_step`, which is always saved.
  void run(int64_t last_step);

 private:
  void read_evaluation_set();
  StepBatch next_batch(Prefetcher& prefetcher);
  void take_step(Prefetcher& prefetcher);
  void evaluate();
  bool save_is_due() const;
  void save();

  const World& world_;
  const Config& config_;
  const Learner& learner_;
  const PhasePlan& plan_;
  TrainerState& state_;
  Stepper stepper_;
  std::optional<Reporter> reporter_;  // on rank 0
  std::optional<StepBatch> evaluation_set_;
  int64_t saved_step_;
  double unreported_save_seconds_ = 0;
  Stopwatch since_save_;
  Stopwatch since_status_;
};

}  // namespace bert
