#include "tasks/generated.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>

#include "data/block_source.h"
#include "data/share_reader.h"

namespace bert::testing {
namespace {

const BlockSource& blocks_of(const Task& task) {
  return dynamic_cast<const BlockSource&>(*task.training_data().sources[0].samples);
}

Samples block_of(const Config& config, const PhaseConfig& phase, int64_t block = 0) {
  return blocks_of(*open_generated(config, phase)).read_block(block, 0);
}

TEST(GeneratedRows, AreFullAndMaskedAsTheRecipesAre) {
  const Config config{.model = {.vocab_size = 50}};
  for (const auto& [length, masked] : {std::pair{128, 20}, {512, 80}, {1, 1}, {2, 1}, {13, 2}, {10000, 1562}}) {
    const auto task = open_generated(config, {.sequence_length = length});
    EXPECT_EQ(task->summary().limits.predictions, masked);
    const Samples samples = blocks_of(*task).read_block(3, 0);
    ASSERT_EQ(samples.size(), blocks_of(*task).block_sizes()[3]);
    for (int64_t i = 0; i < samples.size(); ++i) {
      const auto positions = samples[i].masked_positions();
      ASSERT_EQ(samples[i].length(), length);
      ASSERT_EQ(samples[i].masked_count(), masked);
      ASSERT_EQ(std::ranges::adjacent_find(positions, std::greater_equal()), positions.end());
      ASSERT_GE(positions.front(), std::min(1, length - 1));
      ASSERT_LT(positions.back(), length);
      ASSERT_LT(std::max(std::ranges::max(samples[i].tokens()), std::ranges::max(samples[i].masked_ids())), 50);
    }
  }
}

TEST(GeneratedRows, HideFourFifthsOfThePredictionsBehindOneToken) {
  const Samples samples = block_of({}, {.sequence_length = 128});
  double hidden = 0;
  for (int64_t i = 0; i < samples.size(); ++i)
    hidden += static_cast<double>(std::ranges::count(samples[i].tokens(), 103));
  EXPECT_NEAR(hidden / static_cast<double>(20 * samples.size()), 0.8, 0.04);
}

TEST(GeneratedRows, AreMaskedAtThePhasesRate) {
  for (const auto& [predicted, masked] : {std::pair{0.3, 307}, {1.0, 1023}}) {
    const PhaseConfig phase{.sequence_length = 1024, .mask_shares = {predicted, 1, 0}};
    EXPECT_EQ(open_generated({}, phase)->summary().limits.predictions, masked);
    const Samples samples = block_of({}, phase);
    ASSERT_EQ(samples[0].masked_count(), masked);
    for (const int32_t at : samples[0].masked_positions()) ASSERT_EQ(samples[0].tokens()[at], 103);
  }
}

TEST(GeneratedRows, HaveASecondSegmentOnlyWhereTaskAndModelDo) {
  const auto last_type = [](int64_t types, SentenceTask sentence_task) {
    const Samples samples =
        block_of({.model = {.type_vocab_size = types}}, {.sequence_length = 8, .sentence_task = sentence_task});
    return samples[0].types().back();
  };
  EXPECT_EQ(last_type(2, SentenceTask::nsp), 1);
  EXPECT_EQ(last_type(2, SentenceTask::none), 0);
  EXPECT_EQ(last_type(1, SentenceTask::nsp), 0);
}

TEST(GeneratedRows, DependOnTheSeedAndTheBlock) {
  const PhaseConfig phase{.sequence_length = 32};
  const auto is_first = [&, first = block_of({}, phase)](const Samples& other) {
    return std::ranges::equal(first[5].record(), other[5].record());
  };
  EXPECT_TRUE(is_first(block_of({}, phase)));
  EXPECT_FALSE(is_first(block_of({.seed = 1}, phase)));
  EXPECT_FALSE(is_first(block_of({}, phase, 1)));
}

TEST(GeneratedRows, FillABatchLargerThanTheirEpoch) {
  const auto task = open_generated({}, {.sequence_length = 512});
  const int64_t batch = task->summary().samples + 100;
  ShareReader reader(blocks_of(*task), {.batch_size = batch, .batches = 1, .rank = 0, .ranks = 1});
  EXPECT_EQ(reader.next().size(), batch);
}

}  // namespace
}  // namespace bert::testing
