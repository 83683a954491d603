#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "data/samples.h"
#include "dist/world.h"

namespace bert {

// This rank's part of a global batch, with the whole batch's counts.
class StepBatch {
 public:
  // Each rank passes what it read. The ranks agree on a plan, and each sample travels to the rank that computes it.
  // A fault in `read_share` on any rank is thrown on all.
  StepBatch(const World& world, const std::function<Samples()>& read_share, int64_t batch_size,
            int64_t micro_batch_size);
  StepBatch(const StepBatch&) = delete;
  StepBatch& operator=(const StepBatch&) = delete;

  const std::vector<std::vector<Sample>>& rounds() const { return rounds_; }
  int64_t sequences() const { return sequences_; }
  int64_t tokens() const { return tokens_; }
  int64_t masked_tokens() const { return masked_tokens_; }

 private:
  Samples samples_;
  std::vector<std::vector<Sample>> rounds_;  // views of samples_
  int64_t sequences_;
  int64_t tokens_ = 0;
  int64_t masked_tokens_ = 0;
};

}  // namespace bert
