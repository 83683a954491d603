// Global batches in sequences and in tokens, and the forecast of their number.
#include "train/batch_feed.h"

#include <gtest/gtest.h>

#include <set>

#include "core/tensor.h"
#include "data/step_forecast.h"
#include "tests/support/uneven_source.h"

namespace bert::testing {
namespace {

constexpr uint64_t kOrderKey = 7;
constexpr BatchSize kTokenBatch{300, BatchUnit::tokens};

struct Served {
  std::vector<int32_t> ids;  // by slot
  int64_t tokens = 0;
  int32_t first_length = 0;
  int64_t end_position = 0;

  bool operator==(const Served&) const = default;
};

std::vector<Served> serve(const SampleSource& source, const BatchSchedule& batches, int64_t steps, int64_t at_once = 16,
                          int64_t first_step = 1, int64_t first_position = 0) {
  const World alone(World::Mpi::leave_alone);
  BatchFeed feed(alone, source, {kOrderKey, first_position, at_once, 1 << 30});
  std::vector<Served> served;
  for (int64_t step = first_step; step <= steps; ++step) {
    const GlobalBatch batch = feed.next(batches.at(step));
    Served& one = served.emplace_back(
        Served{std::vector<int32_t>(batch.size(), -1), 0, batch.lengths.at(0), feed.places()[0].position});
    for (int64_t i = 0; i < batch.share.size(); ++i) {
      const Sample sample = batch.share[i];
      one.ids.at(sample.slot()) = sample.tokens()[0];
      one.tokens += sample.length();
      EXPECT_EQ(batch.lengths[sample.slot()], sample.length());
    }
  }
  return served;
}

TEST(BatchSchedule, GrowsLinearlyAndIsFullAfterItsWarmUp) {
  const BatchSchedule batches{{10}, 2, 4};
  std::vector<int64_t> counts;
  for (int64_t step = 1; step <= 6; ++step) counts.push_back(batches.at(step).count);
  EXPECT_EQ(counts, (std::vector<int64_t>{2, 4, 6, 8, 10, 10}));
  EXPECT_DOUBLE_EQ(batches.full_batches_in(2), 0.6);
  EXPECT_DOUBLE_EQ(batches.full_batches_in(6), 4);
}

TEST(BatchFeed, ABatchOfTokensEndsAtTheFirstSampleThatDoesNotFit) {
  const BatchSchedule batches{kTokenBatch, 100, 10};
  const std::vector<Served> served = serve(UnevenSource(5, 1, 100), batches, 60);
  for (int64_t step = 1; step < std::ssize(served); ++step) {
    EXPECT_LE(served[step - 1].tokens, batches.at(step).count);
    EXPECT_GT(served[step - 1].tokens + served[step].first_length, batches.at(step).count);
  }
}

TEST(BatchFeed, GivesTheSameBatchesHoweverMuchIsReadAtOnceAndFromAnyStep) {
  for (const int32_t gaps : {0, 20}) {
    const UnevenSource source(5, 1, 100, gaps);
    for (const BatchSchedule& batches : {BatchSchedule{kTokenBatch, 100, 10}, {{9}, 2, 10}, {{16}}}) {
      const std::vector<Served> served = serve(source, batches, 40);
      for (const int64_t at_once : {1, 7, 1000}) EXPECT_EQ(serve(source, batches, 40, at_once), served);
      EXPECT_EQ(serve(source, batches, 40, 16, 6, served[4].end_position),
                std::vector(served.begin() + 5, served.end()));
    }
  }
}

TEST(BatchFeed, PassesOverGapsAndAnEvaluationEndsWithItsEpoch) {
  const UnevenSource source(5, 1, 100, 20);
  const World alone(World::Mpi::leave_alone);
  BatchFeed feed(alone, source, evaluation_reading(source, 250, 1000, 60));
  std::set<int32_t> ids;
  for (const int64_t size : {60, 60, 30, 0}) {
    const GlobalBatch batch = feed.next({60});
    EXPECT_EQ(batch.size(), size);
    for (int64_t i = 0; i < batch.share.size(); ++i) ids.insert(batch.share[i].tokens()[0]);
  }
  EXPECT_EQ(ids.size(), 150U);
}

TEST(StepForecast, IsExactWithinWhatItReads) {
  for (const int32_t gaps : {0, 20}) {
    const UnevenSource source(5, 1, 100, gaps);
    for (const BatchSchedule& batches : {BatchSchedule{kTokenBatch, 100, 10}, {{9}, 2, 10}, {{16}}}) {
      StepForecast forecast(source, kOrderKey, source.epoch_positions());
      int64_t step = 0;
      int64_t tokens = 0;
      for (const Served& batch : serve(source, batches, 60)) {
        tokens += batch.tokens;
        ++step;
        EXPECT_EQ(forecast.steps_for_tokens(batches, tokens), step);
        EXPECT_EQ(forecast.steps_for_tokens(batches, tokens + 1), step + 1);
        EXPECT_EQ(forecast.steps_for_positions(batches, batch.end_position), step);
        EXPECT_GE(forecast.position_after(batches, step), batch.end_position);
      }
    }
  }
}

TEST(StepForecast, IsExactForRowsOfOneLengthAndReadsOnlyTheStart) {
  const UnevenSource source(100'000, 64, 64);
  StepForecast forecast(source, kOrderKey, source.epoch_positions(), 50'000);
  constexpr int64_t kTokens = 1'719'000'000'001;
  EXPECT_EQ(forecast.steps_for_tokens({{4608}}, kTokens), ceil_div(kTokens, 4608 * 64));
  EXPECT_EQ(forecast.steps_for_tokens({{1000, BatchUnit::tokens}}, kTokens), ceil_div(kTokens, 15 * 64));
  EXPECT_DOUBLE_EQ(forecast.position_after({{1000, BatchUnit::tokens}}, 1'000'000), 15e6);
  EXPECT_EQ(source.blocks_read, 32);
}

TEST(StepForecast, ReadsATinySetOnlySoOften) {
  UnevenSource source(1, 8, 8);
  source.draws_afresh = true;
  StepForecast forecast(source, kOrderKey, source.epoch_positions());
  EXPECT_EQ(forecast.steps_for_tokens({{100}}, 800'000'000), 1'000'000);
  EXPECT_NEAR(source.blocks_read, StepForecast::kMostEpochsRead, 8);
}

TEST(StepForecast, IsCloseBeyondWhatItReads) {
  const UnevenSource source(400, 1, 100, 5);
  for (const auto& [batches, steps] : {std::pair{BatchSchedule{kTokenBatch}, 20'000}, {{{64}}, 2000}}) {
    int64_t tokens = 0;
    for (const Served& batch : serve(source, batches, steps, 64)) tokens += batch.tokens;
    StepForecast forecast(source, kOrderKey, source.epoch_positions(), 200'000);
    EXPECT_NEAR(forecast.steps_for_tokens(batches, tokens), steps, 0.02 * steps);
  }
}

}  // namespace
}  // namespace bert::testing
