#include "data/batch_divider.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/errors.h"

namespace bert {

BatchDivider::BatchDivider(std::vector<double> shares, std::vector<double> owed)
    : shares_(std::move(shares)), owed_(std::move(owed)) {}

SourceCounts BatchDivider::next(const BatchSize& size, const TokensIn& tokens_in) {
  const int64_t sequences = size.unit == BatchUnit::tokens ? sequences_within(size.count, tokens_in) : size.count;
  SourceCounts counts = divide(sequences);
  for (size_t i = 0; i < counts.size(); ++i) owed_[i] += due(i, sequences) - static_cast<double>(counts[i]);
  return counts;
}

// A third of 3 must be exactly 1, although no double is exactly a third.
double BatchDivider::due(size_t source, int64_t sequences) const {
  const double exact = shares_[source] * static_cast<double>(sequences);
  const double whole = std::round(exact);
  return std::abs(exact - whole) <= 1e-11 * exact ? whole : exact;
}

SourceCounts BatchDivider::divide(int64_t sequences) const {
  SourceCounts counts(shares_.size());
  std::vector<std::pair<double, size_t>> leads;  // over its share, if the source is rounded down
  int64_t left = sequences;
  for (size_t i = 0; i < counts.size(); ++i) {
    const double exact = due(i, sequences);
    counts[i] = static_cast<int64_t>(exact);
    left -= counts[i];
    if (const double rest = exact - std::floor(exact); rest > 0) leads.emplace_back(-(owed_[i] + rest), i);
  }
  if (left < 0 || left > std::ssize(leads)) fail("the sources' shares do not add up to 1");
  std::ranges::nth_element(leads, leads.begin() + left);
  for (int64_t i = 0; i < left; ++i) ++counts[leads[i].second];
  return counts;
}

// Asking about a sequence has it read, so the search comes from below, by about half of what still fits.
int64_t BatchDivider::sequences_within(int64_t tokens, const TokensIn& tokens_in) const {
  int64_t fitting = 0;
  int64_t used = 0;
  int64_t too_many = 0;  // 0 until such a number is found
  while (too_many != fitting + 1) {
    int64_t tried = (fitting + too_many) / 2;
    if (too_many == 0) {
      if (used == tokens) break;
      tried = fitting == 0 ? 1 : fitting + std::clamp<int64_t>((tokens - used) * fitting / (2 * used), 1, fitting);
    }
    if (const int64_t needed = tokens_in(divide(tried)); needed <= tokens) {
      fitting = tried;
      used = needed;
    } else {
      too_many = tried;
    }
  }
  return fitting;
}

}  // namespace bert
