// Deals a global batch out to the ranks so that each has about as many tokens, and cuts a share into micro-batches.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "cluster/world.h"
#include "data/samples.h"
#include "data/step_plan.h"
#include "model/flops.h"

namespace bert {

// This rank's part of a global batch, with the whole batch's counts.
class StepBatch {
 public:
  // Each rank passes what it read. The ranks agree on a plan, and each sample travels to the rank that computes it.
  // A fault in `read_share` on any rank is thrown on all.
  StepBatch(const World& world, const std::function<Samples()>& read_share, int64_t batch_size,
            const MicroBatchRules& rules);
  StepBatch(const StepBatch&) = delete;
  StepBatch& operator=(const StepBatch&) = delete;

  // Every rank has the same number of them, so some may be empty.
  const std::vector<std::vector<Sample>>& micro_batches() const { return micro_batches_; }
  const WorkCounts& counts() const { return counts_; }
  int64_t own_tokens() const { return own_tokens_; }

 private:
  Samples samples_;
  std::vector<std::vector<Sample>> micro_batches_;  // views of samples_
  WorkCounts counts_;
  int64_t own_tokens_ = 0;
};

}  // namespace bert
