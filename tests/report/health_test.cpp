#include "report/health.h"

#include <gmock/gmock.h>

#include "device/checks/verdict.h"

namespace bert {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

TEST(LossWatch, WarnsOnceOfAClimbAndNeverOfNoise) {
  LossWatch watch;
  for (int step = 1; step <= 100; ++step) EXPECT_FALSE(watch.add(step, 1.5 + (step % 10 == 0 ? 1.0 : 0.0)));
  int warnings = 0;
  for (int step = 101; step <= 200; ++step) warnings += watch.add(step, 6).has_value() ? 1 : 0;
  EXPECT_EQ(warnings, 1);
}

// All that three ranks are warned of in 200 steps.
template <class TimesAt>
std::vector<std::string> warnings_for(const TimesAt& times_at) {
  PaceWatch watch({"a", "b", "c"}, 0);
  std::vector<std::string> warnings;
  for (int step = 1; step <= 200; ++step) {
    const auto report = watch.add({.step = step, .ranks = times_at(step)});
    if (report) warnings.insert(warnings.end(), report->warnings.begin(), report->warnings.end());
  }
  return warnings;
}

std::vector<std::string> warnings_if_always(const std::vector<RankTimes>& ranks) {
  return warnings_for([&](int) { return ranks; });
}

TEST(PaceWatch, BlamesARankThatStaysSlowAndNotTheNetwork) {
  EXPECT_THAT(warnings_if_always({{1, 0, 2, 100}, {1, 0, 2, 100}, {3, 0, 0, 100}}),
              ElementsAre(AllOf(HasSubstr("rank 2 on c stays slow"), HasSubstr("3.0 times"))));
}

TEST(PaceWatch, BlamesNobodyForUnevenWorkOrForTakingTurns) {
  EXPECT_THAT(warnings_if_always({{2, 0, 0, 200}, {1, 0, 1, 100}, {0, 0, 2, 0}}), IsEmpty());
  const auto taking_turns = [](int step) {
    std::vector<RankTimes> ranks(3, {1, 0, 0.4, 100});
    ranks[step % 3] = {1.4, 0, 0, 100};
    return ranks;
  };
  EXPECT_THAT(warnings_for(taking_turns), IsEmpty());
}

TEST(PaceWatch, SaysWhatBoundsTheRun) {
  EXPECT_THAT(warnings_if_always(std::vector<RankTimes>(3, {1, 1, 0, 100})), ElementsAre(HasSubstr("data: 50%")));
  EXPECT_THAT(warnings_if_always(std::vector<RankTimes>(3, {1, 0, 3, 100})),
              ElementsAre(HasSubstr("communication: 75%")));
}

TEST(PaceWatch, DoesNotJudgeTheNetworkByABatchThatIsStillGrowing) {
  PaceWatch watch({"a", "b"}, 0);
  std::vector<int> warned_at;
  for (int step = 1; step <= 100; ++step) {
    const auto report = watch.add({.ranks = std::vector<RankTimes>(2, {1, 0, 3, 100}), .batch_is_growing = step <= 50});
    if (report && !report->warnings.empty()) warned_at.push_back(step);
  }
  EXPECT_THAT(warned_at, ElementsAre(::testing::Gt(50)));
}

TEST(PaceWatch, SplitsTheTimeAndGivesTheShareOfPeak) {
  PaceWatch watch({"a", "b"}, 300e12);
  watch.add({.flops = 600e12, .ranks = {{1.4, 0.2, 0.4, 9}, {1.8, 0.2, 0, 9}}, .save_seconds = 2});
  EXPECT_EQ(watch.summary(),
            "last 1 step: compute 40% | data 5% | communication 5% | saving 50% | slowest rank 1 | "
            "150 TFLOP/s per rank, 50% of the card's peak");
}

TEST(Verdict, FindsEachKindOfSlowness) {
  const Measurements sound{{250e12, 240e12}, 312e12, 100e9, true};
  EXPECT_THAT(find_slowness(sound), IsEmpty());
  EXPECT_THAT(find_slowness({{250e12, 100e12}, 312e12, 100e9, true}),
              ElementsAre(HasSubstr("rank 1 multiplies at 40%")));
  EXPECT_THAT(find_slowness({{30e12, 30e12}, 300e12, 100e9, true}), ElementsAre(HasSubstr("10% of the card's peak")));
  EXPECT_THAT(find_slowness({{250e12, 250e12}, 312e12, 1e8, true}), ElementsAre(HasSubstr("0.1 GB/s")));
}

}  // namespace
}  // namespace bert
