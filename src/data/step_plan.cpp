#include "data/step_plan.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <queue>

#include "core/tensor.h"

namespace bert {
namespace {

using Sizes = std::vector<SampleSize>;

// A stable counting sort: this runs on every rank, every step, over the whole batch.
Slots longest_first(const Sizes& sizes) {
  const int32_t longest = std::ranges::max(sizes, {}, &SampleSize::length).length;
  std::vector<int32_t> starts(longest + 2);
  for (const SampleSize& size : sizes) ++starts[longest - size.length + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  Slots slots(sizes.size());
  for (int32_t slot = 0; slot < std::ssize(sizes); ++slot) slots[starts[longest - sizes[slot].length]++] = slot;
  return slots;
}

MicroBatchCounts with_sample(const MicroBatchCounts& counts, const SampleSize& size) {
  return counts.with_sequence(size.length, size.masked);
}

// No cut of these samples has fewer micro-batches.
int64_t fewest_micro_batches(const Slots& slots, const Sizes& sizes, const MicroBatchCounts& most) {
  MicroBatchCounts all;
  for (const int32_t slot : slots) all = with_sample(all, sizes[slot]);
  return std::max({ceil_div(all.sequences, most.sequences), ceil_div(all.tokens, most.tokens),
                   ceil_div(all.masked_tokens, std::max<int64_t>(1, most.masked_tokens))});
}

// Gives each of `slots`, which come heaviest first, to the hand whose weight is lowest among those with room for it.
// Where none has, there is one more hand.
template <class Weight>
std::vector<Slots> deal(const Slots& slots, const Sizes& sizes, Weight SampleSize::*weight, int64_t hand_count,
                        const MicroBatchCounts& most) {
  std::vector<Slots> hands(hand_count);
  std::vector<MicroBatchCounts> held(hand_count);
  using Load = std::pair<double, int64_t>;  // and its hand
  std::priority_queue<Load, std::vector<Load>, std::greater<>> open;
  for (int64_t hand = 0; hand < hand_count; ++hand) open.emplace(0, hand);
  for (const int32_t slot : slots) {
    const auto lightest_with_it = [&] { return with_sample(held[open.top().second], sizes[slot]); };
    // A hand that has no tokens to spare stays open, for the shorter samples that follow.
    while (!open.empty() && !hands[open.top().second].empty() &&
           (lightest_with_it().sequences > most.sequences || lightest_with_it().masked_tokens > most.masked_tokens)) {
      open.pop();
    }
    if (open.empty() || (!hands[open.top().second].empty() && lightest_with_it().tokens > most.tokens)) {
      open.emplace(0, std::ssize(hands));
      hands.emplace_back();
      held.emplace_back();
    }
    const auto [load, hand] = open.top();
    open.pop();
    hands[hand].push_back(slot);
    held[hand] = with_sample(held[hand], sizes[slot]);
    open.emplace(load + sizes[slot].*weight, hand);
  }
  return hands;
}

std::vector<Slots> deal_by_work(const Slots& slots, const Sizes& sizes, int ranks, int64_t most_for_each) {
  constexpr int64_t kAny = std::numeric_limits<int64_t>::max();
  return deal(slots, sizes, &SampleSize::work, ranks, {most_for_each, kAny, kAny});
}

// A hand that was added on the way has only a few short samples, so the deal is done again with it there from the
// start.
std::vector<Slots> cut_evenly(const Slots& slots, const Sizes& sizes, const MicroBatchCounts& most) {
  for (int64_t count = fewest_micro_batches(slots, sizes, most);;) {
    std::vector<Slots> hands = deal(slots, sizes, &SampleSize::length, count, most);
    if (std::ssize(hands) == count) return hands;
    count = std::ssize(hands);
  }
}

}  // namespace

StepPlan::StepPlan(std::vector<SampleSize> sizes, int ranks, const MicroBatchRules& rules)
    : sizes_(std::move(sizes)), most_(rules.most), slots_by_rank_(ranks) {
  const Slots slots = longest_first(sizes_);
  if (!rules.ignore_ranks) {
    // The bound spares a rank with many short samples a micro-batch more than the others.
    const int64_t micro_batches = ceil_div(fewest_micro_batches(slots, sizes_, most_), int64_t{ranks});
    slots_by_rank_ = deal_by_work(slots, sizes_, ranks, micro_batches * most_.sequences);
    return;
  }
  fixed_micro_batches_ = cut_evenly(slots, sizes_, most_);
  Sizes sums(fixed_micro_batches_.size());
  for (size_t index = 0; index < sums.size(); ++index) {
    for (const int32_t slot : fixed_micro_batches_[index]) sums[index].work += sizes_[slot].work;
  }
  Slots heaviest_first(sums.size());
  std::iota(heaviest_first.begin(), heaviest_first.end(), 0);
  std::ranges::stable_sort(heaviest_first, std::greater(), [&](int32_t index) { return sums[index].work; });
  fixed_by_rank_ = deal_by_work(heaviest_first, sums, ranks, ceil_div(std::ssize(sums), int64_t{ranks}));
  for (int rank = 0; rank < ranks; ++rank) {
    for (const int32_t index : fixed_by_rank_[rank])
      std::ranges::copy(fixed_micro_batches_[index], std::back_inserter(slots_by_rank_[rank]));
  }
}

std::vector<Slots> StepPlan::micro_batches_of(int rank) const {
  if (fixed_by_rank_.empty()) return cut_evenly(slots_by_rank_[rank], sizes_, most_);
  std::vector<Slots> own;
  own.reserve(fixed_by_rank_[rank].size());
  for (const int32_t index : fixed_by_rank_[rank]) own.push_back(fixed_micro_batches_[index]);
  return own;
}

std::vector<Slots> StepPlan::micro_batches_of(int rank, int64_t count) const {
  if (fixed_by_rank_.empty()) {
    std::vector<Slots> spread = deal(slots_by_rank_[rank], sizes_, &SampleSize::length, count, most_);
    if (std::ssize(spread) == count) return spread;
  }
  std::vector<Slots> own = micro_batches_of(rank);
  own.resize(count);
  return own;
}

}  // namespace bert
