// Decides how many of each step's sequences come from each source of a mixture.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "data/batch_schedule.h"

namespace bert {

using SourceCounts = std::vector<int64_t>;  // sequences, by source

// Of a step's n sequences, a source gets its share of n rounded down or up. Those that are owed most are rounded up, so
// the error does not pile up, and a share of less than one sequence is still served. No fixed order of the sources
// could keep that promise for every n, so each step is divided by itself.
class BatchDivider {
 public:
  // The real tokens in that many next sequences of each source.
  using TokensIn = std::function<int64_t(const SourceCounts&)>;

  // The shares add up to 1. `owed` is what each source lags behind by.
  BatchDivider(std::vector<double> shares, std::vector<double> owed);

  // A batch of tokens has a number of sequences that fits while one more would not.
  SourceCounts next(const BatchSize& size, const TokensIn& tokens_in);
  const std::vector<double>& owed() const { return owed_; }

 private:
  double due(size_t source, int64_t sequences) const;
  SourceCounts divide(int64_t sequences) const;
  int64_t sequences_within(int64_t tokens, const TokensIn& tokens_in) const;

  std::vector<double> shares_;
  std::vector<double> owed_;
};

}  // namespace bert
