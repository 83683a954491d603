// Shares a step's samples among the ranks, and cuts each share into micro-batches.
#pragma once

#include <cstdint>
#include <vector>

#include "core/packed_batch.h"

namespace bert {

using Slots = std::vector<int32_t>;  // positions in the global batch

struct SampleSize {
  int32_t length = 0;
  int32_t masked = 0;
  double work = 0;  // in any unit
};

struct MicroBatchRules {
  MicroBatchCounts most;      // any one sample must fit
  bool ignore_ranks = false;  // cut the batch into the same micro-batches for any rank count, at some cost in balance
};

// Who computes what in one step. Every rank derives the same plan from the samples' sizes. The ranks get about as much
// work each, and a rank's micro-batches about as many tokens.
class StepPlan {
 public:
  StepPlan(std::vector<SampleSize> sizes, int ranks, const MicroBatchRules& rules);

  const Slots& slots_of(int rank) const { return slots_by_rank_[rank]; }
  // As few as it finds.
  std::vector<Slots> micro_batches_of(int rank) const;
  // Exactly `count`, which must be no fewer than that. Some may be empty.
  std::vector<Slots> micro_batches_of(int rank, int64_t count) const;
  // Over all ranks, with ignore_ranks.
  int64_t fixed_micro_batch_count() const { return std::ssize(fixed_micro_batches_); }

 private:
  std::vector<SampleSize> sizes_;
  MicroBatchCounts most_;
  std::vector<Slots> slots_by_rank_;
  std::vector<Slots> fixed_micro_batches_;  // with ignore_ranks
  std::vector<Slots> fixed_by_rank_;        // indices of those
};

}  // namespace bert
