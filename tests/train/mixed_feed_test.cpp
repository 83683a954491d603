// Global batches from several sources, and the forecast of their use.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <cmath>
#include <deque>
#include <numeric>
#include <set>

#include "data/mixture_forecast.h"
#include "tests/support/uneven_source.h"
#include "train/batch_feed.h"

namespace bert::testing {
namespace {

constexpr uint64_t kPhaseKey = 11;
constexpr int32_t kLongestRow = 60;

// Source i has rows of its own lengths, and every other one has gaps.
struct Mixed {
  explicit Mixed(const std::vector<double>& weights, int64_t blocks = 3) {
    for (int32_t i = 0; i < std::ssize(weights); ++i) {
      const UnevenSource& source = sources.emplace_back(blocks + i % 4, 1, kLongestRow / (1 + i % 3), i % 2 * 30);
      mixture.sources.push_back({.samples = &source,
                                 .epoch_positions = source.epoch_positions(),
                                 .name = std::to_string(i),
                                 .share = weights[i] / std::reduce(weights.begin(), weights.end())});
    }
  }

  std::deque<UnevenSource> sources;
  Mixture mixture;
};

struct MixedStep {
  std::vector<std::vector<int32_t>> ids;  // by source
  int64_t sequences = 0;
  int64_t tokens = 0;
  SourcePlaces places;

  bool operator==(const MixedStep&) const = default;
};

std::vector<MixedStep> serve_mixed(const Mixture& mixture, const BatchSchedule& batches, int64_t steps,
                                   int64_t steps_done = 0, SourcePlaces places = {}) {
  const World alone(World::Mpi::leave_alone);
  if (places.empty()) places = mixture.first_places();
  BatchFeed feed(alone, mixture, kPhaseKey, places, batches.full, steps - steps_done);
  std::vector<MixedStep> served;
  for (int64_t step = steps_done + 1; step <= steps; ++step) {
    const GlobalBatch batch = feed.next(batches.at(step));
    MixedStep& one = served.emplace_back(MixedStep{{}, batch.size(), batch.share.counts().tokens, feed.places()});
    int64_t slot = 0;
    for (size_t source = 0; source < places.size(); ++source) {
      std::vector<int32_t>& ids = one.ids.emplace_back();
      for (int64_t i = places[source].sequences; i < one.places[source].sequences; ++i, ++slot) {
        EXPECT_EQ(batch.share[slot].slot(), slot);
        EXPECT_EQ(batch.share[slot].length(), batch.lengths.at(slot));
        ids.push_back(batch.share[slot].tokens()[0]);
      }
    }
    EXPECT_EQ(slot, batch.size());
    places = one.places;
  }
  return served;
}

// Whole numbers, so that a test can work out the shares exactly. They span four orders of magnitude.
std::vector<double> any_weights() {
  std::vector<double> weights(*rc::gen::resize(100, rc::gen::inRange(1, 25)));
  for (double& weight : weights)
    weight = *rc::gen::element(1, 1, 10, 1000) * *rc::gen::resize(100, rc::gen::inRange(1, 10));
  return weights;
}

BatchSchedule any_batches() {
  const bool is_by_tokens = *rc::gen::arbitrary<bool>();
  const int64_t least = is_by_tokens ? kLongestRow : 1;
  const int64_t full = least * *rc::gen::resize(100, rc::gen::inRange(1, 40));
  return {{full, is_by_tokens ? BatchUnit::tokens : BatchUnit::sequences}, least, *rc::gen::element(0, 25)};
}

RC_GTEST_PROP(MixedFeed, EachStepRoundsEachShareDownOrUpAndNoSourceFallsBehind, ()) {
  const std::vector<double> weights = any_weights();
  const auto sum = static_cast<int64_t>(std::reduce(weights.begin(), weights.end()));
  const BatchSchedule batches = any_batches();
  const Mixed mixed(weights);
  int64_t step = 0;
  int64_t so_far = 0;
  for (const MixedStep& served : serve_mixed(mixed.mixture, batches, 150)) {
    const BatchSize size = batches.at(++step);
    RC_ASSERT((size.unit == BatchUnit::tokens ? served.tokens <= size.count : served.sequences == size.count));
    RC_ASSERT(served.sequences > 0);
    so_far += served.sequences;
    for (size_t i = 0; i < weights.size(); ++i) {
      const auto weight = static_cast<int64_t>(weights[i]);
      RC_ASSERT(std::abs(std::ssize(served.ids[i]) * sum - weight * served.sequences) < sum);
      RC_ASSERT(std::abs(served.places[i].sequences * sum - weight * so_far) < 2 * sum);
    }
  }
}

RC_GTEST_PROP(MixedFeed, GoesOnFromAnyStepWithTheSameBatches, ()) {
  const Mixed mixed(any_weights());
  const BatchSchedule batches = any_batches();
  const std::vector<MixedStep> served = serve_mixed(mixed.mixture, batches, 30);
  const int64_t done = *rc::gen::resize(100, rc::gen::inRange(1, 30));
  RC_ASSERT(serve_mixed(mixed.mixture, batches, 30, done, served[done - 1].places) ==
            std::vector(served.begin() + done, served.end()));
}

RC_GTEST_PROP(MixedFeed, IsForetoldExactlyWithinWhatTheForecastReads, ()) {
  const Mixed mixed(any_weights());
  const BatchSchedule batches = any_batches();
  const int64_t steps = *rc::gen::resize(100, rc::gen::inRange(1, 40));
  const SourcePlaces places = serve_mixed(mixed.mixture, batches, steps).back().places;
  MixtureForecast forecast(mixed.mixture, kPhaseKey);
  const std::vector<MixtureForecast::Use> uses = forecast.use_in(batches, steps);
  int64_t tokens = 0;
  for (size_t i = 0; i < places.size(); ++i) {
    RC_ASSERT(uses[i].tokens == places[i].tokens);
    RC_ASSERT(uses[i].position == places[i].position);
    tokens += places[i].tokens;
  }
  RC_ASSERT(forecast.steps_for_tokens(batches, tokens) == steps);
  RC_ASSERT(forecast.steps_for_tokens(batches, tokens + 1) == steps + 1);
}

TEST(MixedFeed, IsForetoldCloselyBeyondTheStepsThatTheForecastTakes) {
  const Mixed mixed({5, 3, 2});
  for (const BatchSchedule& batches : {BatchSchedule{{100, BatchUnit::tokens}}, {{3}}}) {
    const SourcePlaces places = serve_mixed(mixed.mixture, batches, 25'000).back().places;
    MixtureForecast forecast(mixed.mixture, kPhaseKey);
    EXPECT_NEAR(forecast.steps_for_tokens(batches, places[0].tokens + places[1].tokens + places[2].tokens), 25'000, 50);
    EXPECT_NEAR(forecast.use_in(batches, 25'000)[1].position, places[1].position, 0.002 * places[1].position);
  }
}

TEST(MixedFeed, ABatchOfTokensLeavesLittleRoom) {
  const Mixed mixed({5, 3, 2, 1, 1});
  int64_t tokens = 0;
  for (const MixedStep& served : serve_mixed(mixed.mixture, {{2000, BatchUnit::tokens}}, 200)) tokens += served.tokens;
  EXPECT_GT(tokens, 200 * (2000 - kLongestRow / 2));
}

TEST(MixedFeed, EverySourceHasItsOwnEpochsAndOrder) {
  const Mixed mixed({1, 1, 1, 1, 1}, 5);
  std::vector<std::vector<int32_t>> ids(5);
  for (const MixedStep& served : serve_mixed(mixed.mixture, {{13}}, 400)) {
    for (size_t i = 0; i < ids.size(); ++i) ids[i].insert(ids[i].end(), served.ids[i].begin(), served.ids[i].end());
  }
  for (size_t i = 0; i < ids.size(); ++i) {
    const int64_t rows = mixed.sources[i].blocks * (UnevenSource::kBlockSize - mixed.sources[i].gaps);
    const auto second = ids[i].begin() + rows;
    EXPECT_EQ(std::ssize(std::set(ids[i].begin(), second)), rows);
    EXPECT_EQ(std::ssize(std::set(second, second + rows)), rows);
    EXPECT_FALSE(std::equal(ids[i].begin(), second, second));
  }
  EXPECT_NE(ids[0], ids[4]);  // although these two have the same blocks
}

TEST(MixedFeed, TwentySourcesHoldAboutAsManyBlocksAsOneAndALateStartReadsNoMore) {
  const Mixed mixed(std::vector<double>(20, 1), 1000);
  SourcePlaces places = mixed.mixture.first_places();
  for (SourcePlace& place : places) place.position = 1'000'000'000'000;
  serve_mixed(mixed.mixture, {{20}}, 1, 0, places);
  int64_t blocks = 0;
  for (const UnevenSource& source : mixed.sources) blocks += source.blocks_read;
  EXPECT_GE(blocks, 20);
  EXPECT_LE(blocks, 4 * SampleOrder::kWindowBlocks);
}

TEST(Mixture, ASourceGoesOnFromTheOneWithItsShardsOrElseItsName) {
  const auto source = [](const char* name, const char* shards) {
    return Mixture::Source{.fingerprint = shards, .name = name};
  };
  const Mixture now{
      {source("a", "2"), source("b", "1"), source("c", "changed"), source("new", "4"), source("twin", "4")}};
  EXPECT_EQ(now.forerunners_in({source("a", "1"), source("b", "2"), source("c", "3"), source("twin", "4")}),
            (std::vector<int64_t>{1, 0, 2, -1, 3}));
}

// A resume depends on these staying as they are.
TEST(Mixture, TheDivisionIsPartOfTheCheckpointFormat) {
  BatchDivider divider({0.5, 0.375, 0.125}, {0, 0, 0});
  std::vector<SourceCounts> steps(4);
  for (SourceCounts& step : steps) step = divider.next({2}, {});
  EXPECT_EQ(steps, (std::vector<SourceCounts>{{1, 1, 0}, {1, 1, 0}, {1, 0, 1}, {1, 1, 0}}));
}

}  // namespace
}  // namespace bert::testing
