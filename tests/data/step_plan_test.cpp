#include "data/step_plan.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <numeric>

#include "core/random.h"
#include "core/tensor.h"
#include "data/packing.h"

namespace bert {
namespace {

using ::testing::ElementsAre;

using Sizes = std::vector<SampleSize>;

// The work of a model in which attention costs as much as the rest at length 1,024.
Sizes sizes_of(const std::vector<int32_t>& lengths) {
  Sizes sizes;
  sizes.reserve(lengths.size());
  for (const int32_t length : lengths) sizes.push_back({length, length / 4, length * (1024.0 + length)});
  return sizes;
}

// Of up to 512 tokens, with any number of them masked up to 80.
Sizes any_sizes() {
  Sizes sizes = sizes_of(*rc::gen::nonEmpty(rc::gen::container<std::vector<int32_t>>(rc::gen::inRange(1, 513))));
  for (SampleSize& size : sizes) size.masked = *rc::gen::inRange(0, std::min(80, size.length) + 1);
  return sizes;
}

MicroBatchCounts any_limits() {
  BatchLimits limits{*rc::gen::inRange<int64_t>(1, 12), 512, 80};
  if (*rc::gen::arbitrary<bool>()) limits.tokens = *rc::gen::inRange<int64_t>(512, limits.sequences * 512 + 1);
  return limits.largest();
}

MicroBatchCounts counts_of(const Slots& slots, const Sizes& sizes) {
  MicroBatchCounts counts{std::ssize(slots)};
  for (const int32_t slot : slots) {
    counts.tokens += sizes[slot].length;
    counts.masked_tokens += sizes[slot].masked;
  }
  return counts;
}

RC_GTEST_PROP(StepPlan, GivesEachSampleToOneMicroBatchAndKeepsEveryLimit, ()) {
  const Sizes sizes = any_sizes();
  const int ranks = *rc::gen::inRange(1, 9);
  const MicroBatchRules rules{any_limits(), *rc::gen::arbitrary<bool>()};
  const StepPlan plan(sizes, ranks, rules);
  int64_t count = 0;
  for (int rank = 0; rank < ranks; ++rank) count = std::max(count, std::ssize(plan.micro_batches_of(rank)));
  std::vector<int> times_served(sizes.size());
  for (int rank = 0; rank < ranks; ++rank) {
    const std::vector<Slots> micro_batches = plan.micro_batches_of(rank, count);
    RC_ASSERT(std::ssize(micro_batches) == count);
    for (const Slots& slots : micro_batches) {
      const MicroBatchCounts held = counts_of(slots, sizes);
      RC_ASSERT(held.sequences <= rules.most.sequences);
      RC_ASSERT(held.tokens <= rules.most.tokens);
      RC_ASSERT(held.masked_tokens <= rules.most.masked_tokens);
      for (const int32_t slot : slots)
        times_served[slot] += static_cast<int>(std::ranges::count(plan.slots_of(rank), slot));
    }
  }
  RC_ASSERT(times_served == std::vector<int>(sizes.size(), 1));
}

RC_GTEST_PROP(StepPlan, BalancesTheRanksToWithinOneSample, ()) {
  const Sizes sizes = any_sizes();
  const int ranks = *rc::gen::inRange(1, 9);
  const StepPlan plan(sizes, ranks, {any_limits()});
  std::vector<double> work(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    for (const int32_t slot : plan.slots_of(rank)) work[rank] += sizes[slot].work;
  }
  RC_ASSERT(std::ranges::max(work) - std::ranges::min(work) <= std::ranges::max(sizes, {}, &SampleSize::work).work);
}

RC_GTEST_PROP(StepPlan, NeedsNoMoreMicroBatchesThanABoundOnSequencesImplies, ()) {
  const Sizes sizes = any_sizes();
  const int ranks = *rc::gen::inRange(1, 9);
  const BatchLimits limits{*rc::gen::inRange<int64_t>(1, 12), 512, 80};
  const StepPlan plan(sizes, ranks, {limits.largest(), *rc::gen::arbitrary<bool>()});
  for (int rank = 0; rank < ranks; ++rank) {
    RC_ASSERT(std::ssize(plan.micro_batches_of(rank)) <= ceil_div(std::ssize(sizes), ranks * limits.sequences));
  }
}

RC_GTEST_PROP(StepPlan, CanCutTheSamePassesForAnyRankCount, ()) {
  const Sizes sizes = any_sizes();
  const MicroBatchRules rules{any_limits(), true};
  const auto passes_on = [&](int ranks) {
    const StepPlan plan(sizes, ranks, rules);
    std::vector<Slots> micro_batches;
    for (int rank = 0; rank < ranks; ++rank)
      std::ranges::copy(plan.micro_batches_of(rank), std::back_inserter(micro_batches));
    RC_ASSERT(std::ssize(micro_batches) == plan.fixed_micro_batch_count());
    std::ranges::sort(micro_batches);
    return micro_batches;
  };
  RC_ASSERT(passes_on(*rc::gen::inRange(2, 9)) == passes_on(1));
}

TEST(StepPlan, BalancesByWorkNotByOrder) {
  const StepPlan plan(sizes_of({500, 400, 20, 120}), 2, {BatchLimits{2, 512, 128}.largest()});
  EXPECT_THAT(plan.slots_of(0), ElementsAre(0, 2));
  EXPECT_THAT(plan.slots_of(1), ElementsAre(1, 3));
}

TEST(StepPlan, CountsAttentionsSquare) {
  // The long row has the tokens of 8 others, and the work of 36.
  std::vector<int32_t> lengths(37, 1024);
  lengths[5] = 8192;
  const StepPlan plan(sizes_of(lengths), 2, {BatchLimits{1024, 8192, 2048, false, 16384}.largest()});
  EXPECT_THAT(plan.slots_of(0), ElementsAre(5));
  EXPECT_EQ(plan.micro_batches_of(1).size(), 3U);
}

TEST(StepPlan, OneLongRowDoesNotThinTheMicroBatches) {
  std::vector<int32_t> lengths(1000, 100);
  lengths[0] = 8192;
  const Sizes sizes = sizes_of(lengths);
  const std::vector<Slots> micro_batches =
      StepPlan(sizes, 1, {BatchLimits{1024, 8192, 2048, false, 16384}.largest()}).micro_batches_of(0);
  ASSERT_EQ(micro_batches.size(), 7U);
  for (const Slots& slots : micro_batches) EXPECT_NEAR(counts_of(slots, sizes).tokens, 108'092.0 / 7, 100);
}

TEST(Packing, LaysSequencesEndToEndWithFillersLast) {
  using Ints = std::vector<int32_t>;
  Samples read;
  read.add(Ints{70000, 300, 7}, Ints{0, 0, 1}, Ints{2}, Ints{11}, 1);
  read.add(Ints{300, 2}, Ints{0, 1}, Ints{1}, Ints{12}, 0);
  Samples samples;
  samples.add(read[0], 9);
  samples.add(read[1], 4);
  PackedBatch batch;
  pack(std::vector{samples[0], samples[1]}, {.step_key = 5, .row_multiple = 3}, batch);
  EXPECT_THAT(batch.offsets, ElementsAre(0, 3, 5));
  EXPECT_THAT(batch.tokens, ElementsAre(70000, 300, 7, 300, 2, -1));
  EXPECT_THAT(batch.positions, ElementsAre(0, 1, 2, 0, 1, 0));
  EXPECT_THAT(batch.types, ElementsAre(0, 0, 1, 0, 1, 0));
  EXPECT_THAT(batch.rows_by_token, ElementsAre(4, 2, 1, 3, 0));
  EXPECT_THAT(batch.kept_rows, ElementsAre(0, 3, -1, 2, 4, -1));
  EXPECT_THAT(batch.labels, ElementsAre(1, 0, -1, 11, 12, -1));
  EXPECT_EQ(batch.sentence_rows, 3);
  EXPECT_EQ(batch.kept_row_keys[4], child_key(child_key(5, 4), 1));

  pack(std::vector{samples[1]}, {.sentence_task = false}, batch);
  EXPECT_THAT(batch.kept_rows, ElementsAre(1));
  EXPECT_EQ(batch.sentence_rows, 0);
}

}  // namespace
}  // namespace bert
