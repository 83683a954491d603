#include "optim/schedule.h"

#include <gtest/gtest.h>

#include <map>

namespace bert {
namespace {

void expect_rates(const Schedule& schedule, const std::map<int64_t, double>& rates) {
  for (const auto& [step, rate] : rates) EXPECT_NEAR(schedule.rate(step), rate, 5e-6 * rate) << "step " << step;
}

TEST(Schedule, LinearIsLlmPytorchs) {
  expect_rates({Decay::linear, 6e-3, 7038, 2000},
               {{1, 2.99850e-6}, {2000, 5.99700e-3}, {2001, 6e-3}, {4500, 3.02382e-3}, {7038, 1.19095e-6}});
  expect_rates({Decay::linear, 4e-3, 1563, 200}, {{1, 1.99005e-5}, {200, 3.98010e-3}, {201, 4e-3}, {1563, 2.93470e-6}});
}

TEST(Schedule, SqrtIsNvidias) {
  expect_rates({Decay::sqrt, 6e-3, 7038, 0, 0.2843},
               {{1, 2.99865e-6}, {2000, 5.99729e-3}, {2001, 5.07589e-3}, {4500, 3.60307e-3}, {7038, 0}});
  expect_rates({Decay::sqrt, 4e-3, 1563, 0, 0.128}, {{1, 1.99936e-5}, {200, 3.99872e-3}, {201, 3.73395e-3}, {1563, 0}});
  expect_rates({Decay::sqrt, 1, 100, 10}, {{5, 0.5}, {19, 0.9}});
}

TEST(Schedule, CosineAndConstantWarmUpAsLinearDoes) {
  expect_rates({Decay::cosine, 2, 15, 3}, {{1, 0.5}, {3, 1.5}, {4, 2}, {8, 1.5}, {10, 1}});
  expect_rates({Decay::constant, 2, 12, 0, 0.25}, {{1, 0.5}, {3, 1.5}, {4, 2}, {12, 2}});
}

TEST(Schedule, WsdWarmsUpHoldsAndDecaysInEachShape) {
  Schedule schedule{
      .decay = Decay::wsd, .peak_rate = 2, .steps = 20, .warmup_steps = 3, .decay_steps = 4, .final_rate = 0.4};
  expect_rates(schedule, {{1, 0.5}, {3, 1.5}, {4, 2}, {16, 2}, {17, 2}, {18, 1.2}, {20, 0.614359}});
  schedule.decay_shape = DecayShape::linear;
  expect_rates(schedule, {{17, 2}, {18, 1.6}, {20, 0.8}});
  schedule.decay_shape = DecayShape::cosine;
  expect_rates(schedule, {{17, 2}, {18, 1.765685}, {19, 1.2}});
}

TEST(Schedule, WsdMayOnlyHoldOrOnlyDecay) {
  expect_rates({.decay = Decay::wsd, .peak_rate = 1, .steps = 4, .decay_steps = 0}, {{1, 1}, {4, 1}});
  expect_rates({.decay = Decay::wsd, .peak_rate = 1, .steps = 4, .decay_ratio = 1}, {{1, 1}, {2, 0.5}, {4, 0.133975}});
}

TEST(Schedule, HandlesNoWarmUpAndNothingButWarmUp) {
  expect_rates({Decay::linear, 1, 4}, {{1, 1}, {4, 0.25}});
  expect_rates({Decay::sqrt, 1, 4}, {{3, 0.5}});
  expect_rates({Decay::cosine, 1, 4, 4}, {{4, 0.8}});
}

}  // namespace
}  // namespace bert
