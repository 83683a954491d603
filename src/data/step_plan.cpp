#include "data/step_plan.h"

#include <algorithm>
#include <numeric>

#include "core/tensor.h"

namespace bert {
namespace {

// A stable counting sort: this runs on every rank, every step, over the whole batch.
Slots longest_first(std::span<const int32_t> lengths) {
  const int32_t longest = *std::ranges::max_element(lengths);
  std::vector<int32_t> starts(longest + 2);
  for (const int32_t length : lengths) ++starts[longest - length + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  Slots slots(lengths.size());
  for (int32_t slot = 0; slot < std::ssize(lengths); ++slot) slots[starts[longest - lengths[slot]]++] = slot;
  return slots;
}

// Deals `slots` (longest first) one to each hand per turn, the longest to the hand with the fewest tokens. Hands end
// within one sample of each other, and within the longest sample's tokens.
std::vector<Slots> deal(const Slots& slots, std::span<const int32_t> lengths, int64_t hand_count) {
  std::vector<Slots> hands(hand_count);
  std::vector<std::pair<int64_t, int64_t>> tokens_and_hand(hand_count);
  for (int64_t hand = 0; hand < hand_count; ++hand) tokens_and_hand[hand] = {0, hand};
  for (int64_t i = 0; i < std::ssize(slots); ++i) {
    if (i % hand_count == 0) std::ranges::sort(tokens_and_hand);
    auto& [tokens, hand] = tokens_and_hand[i % hand_count];
    tokens += lengths[slots[i]];
    hands[hand].push_back(slots[i]);
  }
  return hands;
}

}  // namespace

StepPlan::StepPlan(std::span<const int32_t> lengths, int ranks, const MicroBatchRules& rules)
    : lengths_(lengths.begin(), lengths.end()),
      slots_by_rank_(ranks),
      micro_batches_per_rank_(ceil_div(std::ssize(lengths), ranks * rules.micro_batch_size)) {
  if (!rules.ignore_ranks) {
    slots_by_rank_ = deal(longest_first(lengths), lengths, ranks);
    return;
  }
  fixed_micro_batches_ = deal(longest_first(lengths), lengths, ceil_div(std::ssize(lengths), rules.micro_batch_size));
  for (size_t index = 0; index < fixed_micro_batches_.size(); ++index) {
    std::ranges::copy(fixed_micro_batches_[index], std::back_inserter(slots_by_rank_[index % ranks]));
  }
}

std::vector<Slots> StepPlan::micro_batches_of(int rank) const {
  if (fixed_micro_batches_.empty()) return deal(slots_by_rank_[rank], lengths_, micro_batches_per_rank_);
  std::vector<Slots> own;
  for (size_t index = rank; index < fixed_micro_batches_.size(); index += slots_by_rank_.size())
    own.push_back(fixed_micro_batches_[index]);
  own.resize(micro_batches_per_rank_);
  return own;
}

}  // namespace bert
