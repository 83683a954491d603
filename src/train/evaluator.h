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

Scores mean_scores(const LossTotals& totals, const WorkCounts& counts);

// Forward passes that the ranks share. All of them make every call, and get the same result: none if they voted to
// stop.
class Evaluator {
 public:
  // `votes_to_stop` is called on all ranks before each pass.
  Evaluator(const World& world, const ParameterStore& parameters, Model& model, const BatchLimits& limits,
            StopVote votes_to_stop);

  const World& world() const { return world_; }
  const ParameterStore& parameters() const { return parameters_; }

  std::optional<LossTotals> evaluate(const StepBatch& batch);
  // The head's scores for each sample: one row of them, or with no sentence task a row for each masked position.
  // Every rank has all of `samples`.
  std::optional<std::vector<Values>> predict(const Samples& samples);

  // The parts of those that training uses too.
  void forward(const std::vector<Sample>& samples, uint64_t dropout_key, const ForwardOptions& pass);
  LossTotals sum_over_ranks(const LossTotals& mine) const;

 private:
  const World& world_;
  const ParameterStore& parameters_;
  Model& model_;
  BatchLimits limits_;
  StopVote votes_to_stop_;
  PackedBatch packed_;
};

}  // namespace bert
