// Runs the model without dropout or a backward pass, to get its losses or its predictions on held-out samples.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "backend/host_copy.h"
#include "model/model.h"
#include "train/metrics.h"
#include "train/step_batch.h"

namespace bert {

// All ranks call it before each micro-batch. If it is true on one, it is true on all.
using StopVote = std::function<bool()>;

// All ranks make every call, and get the same result: none if they voted to stop.
class Evaluator {
 public:
  Evaluator(const World& world, const ParameterStore& parameters, Model& model, const BatchLimits& limits,
            StopVote votes_to_stop);

  const World& world() const { return world_; }
  const ParameterStore& parameters() const { return parameters_; }

  // The losses' sums over the batch, and their means given the counts of one batch or of several.
  std::optional<LossSums> evaluate(const StepBatch& batch);
  Scores mean_of(const LossSums& sums, const WorkCounts& counts) const;
  // The head's scores for each sample: one row of them, or with no sentence task a row for each masked position.
  // Every rank has all of `samples`.
  std::optional<std::vector<Values>> predict(const Samples& samples);

 private:
  void forward(const std::vector<Sample>& micro_batch, const ForwardOptions& options);

  const World& world_;
  const ParameterStore& parameters_;
  Model& model_;
  BatchLimits limits_;
  StopVote votes_to_stop_;
  PackedBatch packed_;
};

}  // namespace bert
