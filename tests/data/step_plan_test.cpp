#include "data/step_plan.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <numeric>

#include "core/random.h"
#include "data/packing.h"

namespace bert {
namespace {

using ::testing::ElementsAre;

RC_GTEST_PROP(StepPlan, GivesEachSampleToOneRoundAndBalancesTokens, ()) {
  const auto lengths = *rc::gen::nonEmpty(rc::gen::container<std::vector<int32_t>>(rc::gen::inRange(1, 513)));
  const int ranks = *rc::gen::inRange(1, 9);
  const int64_t micro_batch = *rc::gen::inRange<int64_t>(1, 12);
  const StepPlan plan(lengths, ranks, {micro_batch});
  std::vector<int> times_served(lengths.size());
  std::vector<int64_t> tokens(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    RC_ASSERT(plan.micro_batches_of(rank).size() == plan.micro_batches_of(0).size());
    for (const Slots& slots_in_one : plan.micro_batches_of(rank)) {
      RC_ASSERT(std::ssize(slots_in_one) <= micro_batch);
      for (const int32_t slot : slots_in_one) {
        ++times_served[slot];
        tokens[rank] += lengths[slot];
      }
    }
  }
  RC_ASSERT(times_served == std::vector<int>(lengths.size(), 1));
  RC_ASSERT(std::ranges::max(tokens) - std::ranges::min(tokens) <= std::ranges::max(lengths));
}

RC_GTEST_PROP(StepPlan, CanCutTheSamePassesForAnyRankCount, ()) {
  const auto lengths = *rc::gen::nonEmpty(rc::gen::container<std::vector<int32_t>>(rc::gen::inRange(1, 513)));
  const MicroBatchRules rules{*rc::gen::inRange<int64_t>(1, 12), true};
  const auto passes_on = [&](int ranks) {
    const StepPlan plan(lengths, ranks, rules);
    std::vector<Slots> micro_batches;
    for (int rank = 0; rank < ranks; ++rank)
      std::ranges::copy(plan.micro_batches_of(rank), std::back_inserter(micro_batches));
    std::erase(micro_batches, Slots{});
    std::ranges::sort(micro_batches);
    return micro_batches;
  };
  RC_ASSERT(passes_on(*rc::gen::inRange(2, 9)) == passes_on(1));
}

TEST(StepPlan, BalancesByTokensNotByOrder) {
  const StepPlan plan(std::vector{500, 400, 20, 120}, 2, {8});
  EXPECT_THAT(plan.slots_of(0), ElementsAre(0, 2));
  EXPECT_THAT(plan.slots_of(1), ElementsAre(1, 3));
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
