// One training step: forward and backward over each micro-batch, the sum of the gradients over ranks, and the update.
#pragma once

#include "device/device.h"
#include "device/gradient_reducer.h"
#include "optim/loss_scale.h"
#include "train/evaluator.h"
#include "train/phase_plan.h"
#include "train/replica.h"
#include "train/step_clock.h"

namespace bert {

// All ranks make every call. Before each micro-batch they vote on stopping.
class Stepper {
 public:
  Stepper(const World& world, const Device& device, Replica& replica, const PhasePlan& plan, StopVote votes_to_stop);

  // One update. `metrics` arrives with the step and the learning rate, and is completed. In fp16, an overflow lowers
  // `scale` and the step is done again. Returns false, with nothing changed, if the ranks voted to stop.
  bool train(const StepBatch& batch, uint64_t dropout_key, double data_seconds, LossScale& scale, StepMetrics& metrics);
  Evaluator& evaluator() { return evaluator_; }

 private:
  bool sum_gradients(const StepBatch& batch, uint64_t dropout_key, double loss_scale, StepClock& clock);

  const World& world_;
  Backend& backend_;
  Communicator& communicator_;
  const Replica& replica_;
  StopVote votes_to_stop_;
  BatchLimits limits_;
  std::vector<LossSpec> losses_;
  PackedBatch packed_;
  Planned<Model> model_;
  GradientReducer reducer_;
  Evaluator evaluator_;
};

}  // namespace bert
