#include "kernels/dropout.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <functional>

namespace bert {
namespace {

// The known answers of Random123, the reference implementation.
TEST(Random, PhiloxMatchesItsPublishedVectors) {
  EXPECT_EQ(philox<7>(0, 0, 0).first, 0x257a3673U);
  EXPECT_EQ(philox<7>(0, 0, 0).second, 0xcd26be2aU);
  EXPECT_EQ(philox<10>(0x13198a2e, 0x243f6a88, 0x85a308d3).first, 0xdd7ce038U);
  EXPECT_EQ(philox<10>(0x13198a2e, 0x243f6a88, 0x85a308d3).second, 0xf62a4c12U);
}

TEST(Random, ChildKeysAreSplitMix64) {
  EXPECT_EQ(child_key(0, 0), 0xe220a8397b1dcdafULL);
  EXPECT_EQ(child_key(0, 1), 0x6e789e6aa1b965f4ULL);
}

TEST(Dropout, IsUnbiasedAndNeverDropsEverything) {
  EXPECT_FALSE(Dropout::with_probability(0, 0).active());
  EXPECT_EQ(Dropout::with_probability(0.1, 0).threshold, 6554U);
  EXPECT_FLOAT_EQ(Dropout::with_probability(0.75, 0).scale, 4);
  EXPECT_EQ(Dropout::with_probability(0.9999999, 0).threshold, 65535U);
}

std::array<bool, 4> decisions(RandomWords words, uint32_t threshold) {
  return {(words.first & 0xFFFF) < threshold, words.first >> 16 < threshold, (words.second & 0xFFFF) < threshold,
          words.second >> 16 < threshold};
}

// Every decision of a call has the right rate, and is independent of every decision of a related call.
void expect_independent(const std::function<RandomWords(uint32_t index, uint32_t variant)>& draw) {
  constexpr uint32_t kCalls = 100'000;
  const uint32_t threshold = Dropout::with_probability(0.1, 0).threshold;
  std::array<std::array<double, 8>, 8> both{};
  for (uint32_t index = 0; index < kCalls; ++index) {
    const std::array calls = {decisions(draw(index, 0), threshold), decisions(draw(index, 1), threshold)};
    for (int i = 0; i < 64; ++i) both[i / 8][i % 8] += calls[i / 32][i / 8 % 4] && calls[i % 8 / 4][i % 4] ? 1 : 0;
  }
  for (int i = 0; i < 64; ++i) {
    const double expected = kCalls * (i / 8 == i % 8 ? 0.1 : 0.01);
    EXPECT_NEAR(both[i / 8][i % 8], expected, 4.5 * std::sqrt(expected)) << i / 8 << " with " << i % 8;
  }
}

TEST(Dropout, NeighboursAreIndependent) {
  const Dropout site{.site = 5};
  expect_independent([&](uint32_t i, uint32_t v) { return channel_draws(site.row_stream(i / 128), i % 128 * 2 + v); });
  expect_independent(
      [&](uint32_t i, uint32_t v) { return channel_draws(Dropout{.site = v}.row_stream(i / 64), i % 64); });
  expect_independent([&](uint32_t i, uint32_t v) { return attention_draws(7, i / 256 * 2 + v, i % 256); });
  expect_independent([&](uint32_t i, uint32_t v) { return attention_draws(site.head_stream(1, v), i / 256, i % 256); });
}

}  // namespace
}  // namespace bert
