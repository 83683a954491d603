// Deals a global batch out to the ranks so that each has about as much work, and cuts a share into micro-batches.
#pragma once

#include <cstdint>
#include <vector>

#include "data/step_plan.h"
#include "model/flops.h"
#include "train/batch_feed.h"

namespace bert {

struct StepRules {
  MicroBatchRules micro_batches;
  SequenceCost cost;
};

// This rank's part of a global batch, with the whole batch's counts.
class StepBatch {
 public:
  // All ranks call it. They agree on a plan, and each sample travels to the rank that computes it.
  StepBatch(const World& world, GlobalBatch batch, const StepRules& rules);
  StepBatch(const StepBatch&) = delete;
  StepBatch& operator=(const StepBatch&) = delete;

  // Every rank has the same number of them, so some may be empty.
  const std::vector<std::vector<Sample>>& micro_batches() const { return micro_batches_; }
  // Over all ranks, if the rules ignore the ranks.
  int64_t fixed_micro_batch_count() const { return fixed_micro_batch_count_; }
  const WorkCounts& counts() const { return counts_; }
  double own_flops() const { return own_flops_; }

 private:
  Samples samples_;
  std::vector<std::vector<Sample>> micro_batches_;  // views of samples_
  int64_t fixed_micro_batch_count_ = 0;
  WorkCounts counts_;
  double own_flops_ = 0;
};

}  // namespace bert
