#pragma once

#include "data/packing.h"
#include "dist/device.h"
#include "dist/gradient_reducer.h"
#include "model/model.h"
#include "optim/loss_scale.h"
#include "train/learner.h"
#include "train/metrics.h"
#include "train/step_batch.h"

namespace bert {

// Runs a global batch through the model on all ranks together.
class Stepper {
 public:
  Stepper(const World& world, const Device& device, Learner& learner, const ModelOptions& options);

  // One update. `metrics` arrives with the step, the learning rate and the time spent on data, and is completed.
  // In fp16, an overflow lowers `scale` and the step is done again.
  void train(const StepBatch& batch, uint64_t dropout_key, LossScale& scale, StepMetrics& metrics);
  Scores evaluate(const StepBatch& batch);

 private:
  void sum_gradients(const StepBatch& batch, uint64_t dropout_key, double loss_scale);
  void forward(const std::vector<Sample>& samples, uint64_t dropout_key, const PassOptions& pass);
  Scores global_scores(const StepBatch& batch);

  const World& world_;
  Backend& backend_;
  Communicator& communicator_;
  const Learner& learner_;
  bool sentence_task_;
  Planned<Model> model_;
  GradientReducer reducer_;
  PackedBatch packed_;
};

}  // namespace bert
