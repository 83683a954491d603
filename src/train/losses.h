// From the sums that a head's layers add up on each rank, to the means that are reported and minimised.
#pragma once

#include <vector>

#include "cluster/world.h"
#include "model/flops.h"
#include "model/head.h"
#include "train/metrics.h"

namespace bert {

// Of several batches, as if they were one.
struct PooledLosses {
  void add(const LossSums& more, const WorkCounts& of_batch);

  LossSums sums;
  WorkCounts counts;
};

// How many terms the loss has in a batch of this size.
double term_count(const LossSpec& loss, const WorkCounts& counts);

// For ForwardOptions. Each term is divided by the count of the global batch, so that the gradients of all ranks and
// micro-batches simply add up.
std::vector<float> loss_weights(const std::vector<LossSpec>& losses, const WorkCounts& counts, double loss_scale);

// All ranks call it.
LossSums sum_over_ranks(const World& world, const LossSums& mine);
// The same bits however the ranks share the micro-batches. `mine` has `loss_count` sums for each of this rank's.
LossSums sum_in_fixed_order(const World& world, const std::vector<LossSum>& mine, size_t loss_count);

Scores mean_scores(const std::vector<LossSpec>& losses, const LossSums& sums, const WorkCounts& counts,
                   bool has_sentence_rows);

}  // namespace bert
