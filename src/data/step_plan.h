// Shares a step's samples among the ranks, and cuts each share into micro-batches.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace bert {

using Slots = std::vector<int32_t>;  // positions in the global batch

struct MicroBatchRules {
  int64_t micro_batch_size = 1;
  bool ignore_ranks = false;  // cut the batch into the same micro-batches for any rank count, at some cost in balance
};

// Who computes what in one step. Every rank derives the same plan from the samples' lengths.
class StepPlan {
 public:
  StepPlan(std::span<const int32_t> lengths, int ranks, const MicroBatchRules& rules);

  const Slots& slots_of(int rank) const { return slots_by_rank_[rank]; }
  // Every rank has the same number of them; some may be empty.
  std::vector<Slots> micro_batches_of(int rank) const;

 private:
  std::vector<int32_t> lengths_;
  std::vector<Slots> slots_by_rank_;
  std::vector<Slots> fixed_micro_batches_;  // with ignore_ranks; the ranks take them in turn
  int64_t micro_batches_per_rank_;
};

}  // namespace bert
