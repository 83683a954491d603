// The fixed-point sums of reproducible runs, against their definition.
#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/support/rig.h"

namespace bert::testing {
namespace {

class ExactSums : public OnEveryDevice {};
BERT_TEST_ON_EVERY_DEVICE(ExactSums);

constexpr double kUnit = 0x1p-46;
constexpr float kTermLimit = 1024;  // without the loss scale
constexpr int64_t kCount = 2054;    // past two of a GPU's blocks, and half of a thread's share at the end

struct Total {
  std::vector<int64_t> sums;
  bool out_of_range = false;
  Values gradient;
};

Total add_up(Backend& backend, const std::vector<Values>& micro_batches, float loss_scale = 1) {
  const int64_t count = std::ssize(micro_batches.front());
  Rig rig(backend);
  const ExactSum op{.gradient = rig.blank(DType::f32, count, 1),
                    .sums = rig.keys(count + 1),
                    .loss_scale = loss_scale,
                    .max_term = kTermLimit * ExactSum::kUnitsPerOne};
  backend.zero(op.sums);
  for (const Values& terms : micro_batches) {
    upload(backend, op.gradient, terms);
    backend.add_exactly(op);
    EXPECT_EQ(download(backend, op.gradient), Values(count, 0));
  }
  backend.round_sums(op);
  Total total{.sums = std::vector<int64_t>(count + 1), .gradient = download(backend, op.gradient)};
  backend.download(total.sums.data(), op.sums);
  total.out_of_range = total.sums.back() != 0;
  total.sums.pop_back();
  return total;
}

// Of both signs, with all 24 bits, and from below one unit up to a half of the limit.
std::vector<Values> draw_gradients(int micro_batches, int64_t count, double loss_scale) {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> fraction(-1, 1);
  std::uniform_int_distribution<int> exponent(-50, 9);
  std::vector<Values> drawn(micro_batches, Values(count));
  for (Values& terms : drawn) {
    for (double& term : terms) term = loss_scale * std::ldexp(fraction(random), exponent(random));
  }
  return drawn;
}

TEST_P(ExactSums, AddWholeUnitsAndRoundOnce) {
  const std::unique_ptr<Backend> backend = GetParam().open();
  for (const auto& [count, loss_scale] : {std::pair<int64_t, float>{2, 1}, {4, 0.25}, {10, 1}, {kCount, 65536}}) {
    const std::vector<Values> micro_batches = draw_gradients(5, count, loss_scale);
    const Total total = add_up(*backend, micro_batches, loss_scale);
    EXPECT_FALSE(total.out_of_range);
    for (int64_t i = 0; i < count; ++i) {
      int64_t units = 0;
      for (const Values& terms : micro_batches) units += static_cast<int64_t>(terms[i] / loss_scale / kUnit);
      ASSERT_EQ(total.sums[i], units) << i << " of " << count;
      ASSERT_EQ(total.gradient[i], static_cast<float>(units) * kUnit * loss_scale) << i << " of " << count;
    }
  }
}

TEST_P(ExactSums, AreTheSameBitsInAnyOrderAndGrouping) {
  const std::unique_ptr<Backend> backend = GetParam().open();
  const std::vector<Values> p = draw_gradients(4, kCount, 1);
  int64_t order_matters_in_fp32 = 0;
  for (int64_t i = 0; i < kCount; ++i) {
    const auto at = [&](int index) { return static_cast<float>(p[index][i]); };
    order_matters_in_fp32 += at(0) + at(1) + at(2) + at(3) != at(3) + at(1) + at(0) + at(2) ? 1 : 0;
  }
  ASSERT_GT(order_matters_in_fp32, 100);

  const Total in_order = add_up(*backend, p);
  EXPECT_EQ(add_up(*backend, {p[3], p[1], p[0], p[2]}).gradient, in_order.gradient);
  std::vector<int64_t> of_two_ranks = add_up(*backend, {p[2], p[0]}).sums;
  std::ranges::transform(of_two_ranks, add_up(*backend, {p[1], p[3]}).sums, of_two_ranks.begin(), std::plus());
  EXPECT_EQ(of_two_ranks, in_order.sums);
}

TEST_P(ExactSums, OneTermOutOfRangeSpoilsEveryValue) {
  const std::unique_ptr<Backend> backend = GetParam().open();
  constexpr float kLossScale = 8;
  constexpr float kLimit = kTermLimit * kLossScale;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const auto add_with = [&](float term, int64_t at) {
    std::vector<Values> micro_batches = draw_gradients(2, kCount, kLossScale);
    micro_batches[0][at] = term;
    return add_up(*backend, micro_batches, kLossScale);
  };
  int64_t at = kCount;
  for (const float term : {NAN, kInfinity, -kInfinity, kLimit, -kLimit, std::numeric_limits<float>::max()}) {
    const Total total = add_with(term, --at);
    EXPECT_TRUE(total.out_of_range) << term;
    EXPECT_TRUE(std::ranges::all_of(total.gradient, [](double value) { return std::isnan(value); })) << term;
  }
  for (const float limit : {kLimit, -kLimit}) EXPECT_FALSE(add_with(std::nextafter(limit, 0.0F), 0).out_of_range);
}

}  // namespace
}  // namespace bert::testing
