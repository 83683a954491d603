// The training loop: it takes steps, and between them evaluates, saves and checks whether to stop.
#pragma once

#include <optional>

#include "checkpoint/saver.h"
#include "core/stopwatch.h"
#include "job/best_step.h"
#include "job/lease.h"
#include "job/provenance.h"
#include "job/stop_conditions.h"
#include "report/reporter.h"
#include "train/phase_plan.h"
#include "train/stepper.h"

namespace bert {

// What the phases of one job share.
struct JobParts {
  const World& world;
  const Config& config;
  const Device& device;
  Replica& replica;
  Saver& saver;
  StopConditions& stop;
  const Lease& lease;                           // held by rank 0
  const std::optional<Provenance>& provenance;  // likewise
};

// Trains one phase: steps, evaluations and checkpoints.
class PhaseLoop {
 public:
  // `state` says where to go on from, and follows the training.
  PhaseLoop(const JobParts& job, const PhasePlan& plan, TrainerState& state);

  // Trains up to and including `last_step`, or until the ranks vote to stop. The step reached is saved.
  void run(int64_t last_step);

 private:
  enum class Saving { now, in_background };

  StepBatch next_batch(BatchFeed& feed);
  // These two return false if they were stopped.
  bool take_step(BatchFeed& feed);
  bool evaluate();
  void report(const StepMetrics& metrics);
  bool evaluation_is_due(int64_t epoch_before) const;
  bool save_is_due() const;
  void save(Saving saving);

  JobParts job_;
  const PhasePlan& plan_;
  TrainerState& state_;
  Mixture data_;
  StepRules step_rules_;
  Stepper stepper_;
  BestStep best_;
  std::optional<Reporter> reporter_;  // on rank 0
  int64_t saved_step_;
  double unreported_save_seconds_ = 0;
  Stopwatch since_save_;
  Stopwatch since_status_;
};

}  // namespace bert
