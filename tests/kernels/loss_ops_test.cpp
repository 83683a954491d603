// The ops that end a head, against the fp64 reference.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "tests/support/rig.h"

namespace bert::testing {
namespace {

class LossOps : public OnEveryDevice {};
BERT_TEST_ON_EVERY_DEVICE(LossOps);

TEST_P(LossOps, SpanLoss) {
  const std::vector<int32_t> offsets = offsets_of({1, 7, 300, 129});
  std::vector<int32_t> labels(offsets.back() + 3);
  for (const int32_t row : {0, 1, 307, 400}) labels[row] |= SpanLoss::kStart;
  for (const int32_t row : {0, 7, 307, 436}) labels[row] |= SpanLoss::kEnd;
  // Far from 0, the exponentials would overflow or vanish unless the highest score is taken off first.
  for (const double mean : {0, 120, -120}) {
    expect_like_reference(GetParam(), [&](Rig& rig) {
      const Variable scores = rig.input(std::ssize(labels), 2);
      upload(rig.backend, scores.value, rig.draw(scores.value.size(), 3, mean));
      const SpanLoss op{scores, rig.integers(offsets), rig.integers(labels), 0.375,
                        rig.filled(DType::f64, 1, 1, {0.5})};
      rig.plan_scratch({std::ssize(labels), 8, 8, 1, 300});
      rig.backend.forward(op);
      rig.record("loss", op.total);
      rig.record("gradient", op.scores.grad);
    });
  }
}

TEST_P(LossOps, SquaredError) {
  expect_like_reference(GetParam(), [&](Rig& rig) {
    Values targets = rig.draw(131);
    targets[4] = targets[130] = NAN;
    const SquaredError op{rig.input(131, 1), rig.filled(DType::f32, 131, 1, targets), 0.375,
                          rig.filled(DType::f64, 1, 1, {0.5})};
    rig.plan_scratch({131, 8, 8, 1, 1});
    rig.backend.forward(op);
    rig.record("loss", op.total);
    rig.record("gradient", op.scores.grad);
  });
}

TEST_P(LossOps, SigmoidLoss) {
  constexpr int64_t kRows = 9;
  for (const auto& [labels, deviation] : {std::pair<int64_t, double>{1, 3}, {2, 3}, {300, 3}, {300, 120}}) {
    expect_like_reference(GetParam(), [&](Rig& rig) {
      const Variable scores = rig.input(kRows, labels, deviation);
      Values targets = rig.draw(kRows * labels);
      const Values drawn = download(rig.backend, scores.value);
      // Rows 0 and 1 are right in every label, but for row 1's last.
      std::copy_n(drawn.begin(), 2 * labels, targets.begin());
      for (double& target : targets) target = target > 0 ? 1 : 0;
      targets[2 * labels - 1] = 1 - targets[2 * labels - 1];
      std::fill_n(targets.begin() + 4 * labels, labels, NAN);
      const SigmoidLoss op{scores, rig.filled(DType::f32, kRows, labels, targets), 96,
                           rig.filled(DType::f64, 1, 2, {0.5, 7})};
      rig.plan_scratch({kRows, 8, 8, 1, 1});
      rig.backend.forward(op);
      rig.record("loss", op.totals.view(0, 1, 1));
      rig.record("rows that are right", op.totals.view(1, 1, 1));
      // Row 0's is only the tails of sure answers, which the reference finds as a difference from 1.
      rig.record("gradient", op.scores.grad.row_range(1, kRows - 1));
    });
  }
}

void run_classify(Rig& rig, int64_t rows, int64_t hidden, int64_t classes, int64_t weight_rows,
                  std::optional<double> mean_bias = 0) {
  std::vector<int32_t> labels(rows);
  for (int64_t row = 0; row < rows; ++row) labels[row] = row % 5 == 3 ? -1 : (row + 1) * (classes - 1) % classes;
  const Classify op{.input = rig.input(rows, hidden),
                    .weight = rig.parameter(weight_rows, hidden, 2 / std::sqrt(hidden)),
                    .bias = mean_bias ? rig.parameter(1, classes, 1, *mean_bias) : Parameter{},
                    .labels = rig.integers(labels),
                    .gradient_scale = 0.375,
                    .logits = rig.blank(rows, round_up(classes, Classify::kLogitAlignment)),
                    .totals = rig.filled(DType::f64, 1, 2, {0.5, 1}),
                    .classes = mean_bias || classes == weight_rows ? 0 : classes};
  rig.plan_scratch({rows, hidden, hidden, 1, 1, classes});
  rig.backend.forward(op);
  rig.record("loss", op.totals.view(0, 1, 1));
  rig.record("correct", op.totals.view(1, 1, 1));
  rig.backend.backward(op);
  rig.record("input gradient", op.input.grad);
  rig.record("weight gradient", op.weight.grad);
  if (mean_bias) rig.record("bias gradient", op.bias.grad);
}

TEST_P(LossOps, Classify) {
  using Shape = std::array<int64_t, 3>;
  for (const auto& [rows, hidden, classes] : {Shape{0, 8, 5}, {4, 8, 1}, {40, 19, 2}, {23, 32, 37}, {9, 16, 6203}}) {
    SCOPED_TRACE(fmt::format("{} x {} x {}", rows, hidden, classes));
    for (const int64_t weight_rows : {classes, round_up(classes, Classify::kLogitAlignment)}) {
      expect_like_reference(GetParam(), [&](Rig& rig) { run_classify(rig, rows, hidden, classes, weight_rows); });
    }
  }
}

TEST_P(LossOps, ClassifyWithoutABias) {
  for (const int64_t weight_rows : {37, 48}) {
    expect_like_reference(GetParam(), [&](Rig& rig) { run_classify(rig, 23, 32, 37, weight_rows, std::nullopt); });
  }
}

// The exponentials would overflow or vanish unless the highest logit is taken off first. Below 0, a padding column that
// was not masked would also take all of the probability.
TEST_P(LossOps, ClassifyWithLogitsFarFromZero) {
  for (const double mean : {120, -120}) {
    expect_like_reference(GetParam(), [&](Rig& rig) { run_classify(rig, 9, 16, 37, 48, mean); });
  }
}

TEST_P(LossOps, ClassifyCountsOnlyTheFirstOfEqualLogitsAsOnTop) {
  const std::unique_ptr<Backend> backend = GetParam().open();
  Rig rig(*backend);
  const Classify op{.input = rig.input(3, 8),
                    .weight = rig.parameter(32, 8),
                    .labels = rig.integers({0, 1, 31}),
                    .logits = rig.blank(3, 32),
                    .totals = rig.filled(DType::f64, 1, 2, {0, 0})};
  backend->zero(op.input.value);
  rig.plan_scratch({3, 8, 8, 1, 1, 32});
  backend->forward(op);
  EXPECT_EQ(download(*backend, op.totals)[1], 1);
}

}  // namespace
}  // namespace bert::testing
