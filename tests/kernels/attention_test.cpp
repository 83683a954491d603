// Attention, forward and backward, row by row against the fp64 reference.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "core/float16.h"
#include "tests/reference/reference_backend.h"
#include "tests/support/rig.h"

namespace bert::testing {
namespace {

class Attending : public OnEveryDevice {};
BERT_TEST_ON_EVERY_DEVICE(Attending);

// The GPU's tiles have 16, 32 and 64 rows, and the CPU's 48.
const std::vector<int32_t> kEdgeLengths = {1, 2, 15, 16, 17, 31, 32, 33, 47, 48, 49, 63, 64, 65, 127, 128, 129};

struct Case {
  std::vector<int32_t> lengths;
  int heads = 1;
  int64_t head_size = 32;
  double dropout = 0;
  double spread = 1;
  // Changes one sequence's random values, [length, 3H].
  std::function<void(std::span<double> qkv, size_t sequence)> shape;
  Values saved_output;  // if given, backward reads this in place of what forward wrote
};

void run(Rig& rig, const Case& c) {
  const std::vector<int32_t> offsets = offsets_of(c.lengths);
  const int64_t rows = offsets.back() + 2;
  const int64_t hidden = c.heads * c.head_size;
  Values qkv = rig.draw(rows * 3 * hidden, c.spread);
  for (size_t i = 0; c.shape && i < c.lengths.size(); ++i) {
    c.shape(std::span(qkv).subspan(offsets[i] * 3 * hidden, c.lengths[i] * 3 * hidden), i);
  }
  const Attention op{
      .qkv = {rig.filled(rig.backend.traits().dtype, rows, 3 * hidden, qkv), rig.blank(rows, 3 * hidden)},
      .offsets = rig.integers(offsets),
      .sequence_keys = rig.keys(std::ssize(c.lengths)),
      .heads = c.heads,
      .max_length = std::ranges::max(c.lengths),
      .real_rows = offsets.back(),
      .dropout = Dropout::with_probability(c.dropout, 4),
      .log_sum_exp = rig.blank(DType::f32, c.heads, rows),
      .output = rig.output(rows, hidden)};
  rig.plan_scratch({rows, hidden, 3 * hidden, c.heads, op.max_length});
  rig.backend.forward(op);
  rig.record("output", op.output.value);
  if (!c.saved_output.empty()) upload(rig.backend, op.output.value, c.saved_output);
  rig.backend.backward(op);
  rig.record("qkv gradient", op.qkv.grad);
}

void expect_right(const TestDevice& device, const Case& c) {
  SCOPED_TRACE(fmt::format("head size {}, dropout {}", c.head_size, c.dropout));
  expect_like_reference(device, [&](Rig& rig) { run(rig, c); });
}

TEST_P(Attending, AroundTileEdges) {
  for (const int64_t head_size : {32, 64, 128}) expect_right(GetParam(), {kEdgeLengths, 1, head_size, 0.25});
}

TEST_P(Attending, WithSeveralHeadsOfAnySize) {
  for (const int64_t head_size : {1, 5, 26, 32, 64, 80, 128, 200}) {
    for (const double dropout : {0.0, 0.25}) expect_right(GetParam(), {{3, 17, 66}, 3, head_size, dropout});
  }
}

// Among 129 random keys, 16-bit rounding would hide the loss of one. Here each is nearly all that some query sees.
TEST_P(Attending, MissesNoKey) {
  for (const int64_t size : {32, 64, 128}) {
    const auto aim_queries = [size](std::span<double> qkv, size_t /*sequence*/) {
      const int64_t length = std::ssize(qkv) / (3 * size);
      const double strength = std::round(4 * 10 / std::sqrt(size)) / 4;  // a score of about 10
      for (int64_t row = 0; row < length; ++row) {
        for (int64_t i = 0; i < size; ++i) {
          double& key = qkv[(3 * row + 1) * size + i];
          key = std::copysign(1, key);
          qkv[3 * (length - 1 - row) * size + i] = strength * key;
        }
      }
    };
    expect_right(GetParam(), {.lengths = kEdgeLengths, .head_size = size, .shape = aim_queries});
  }
}

// A sequence's own keys all score low, so that a row of padding or a neighbour's key would take much of the weight.
TEST_P(Attending, SeesNoKeyPastTheEnd) {
  for (const int64_t size : {32, 64, 128}) {
    const auto lower_scores = [size](std::span<double> qkv, size_t sequence) {
      const double sign = sequence % 2 == 0 ? 1 : -1;
      for (size_t row = 0; row < qkv.size(); row += 3 * size) {
        std::fill_n(&qkv[row], size / 2, sign);
        std::fill_n(&qkv[row + size], size / 2, -sign);
      }
    };
    expect_right(GetParam(), {.lengths = kEdgeLengths, .head_size = size, .shape = lower_scores});
  }
}

TEST_P(Attending, OnALongSequence) { expect_right(GetParam(), {{530, 3}, 1, 32, 0.1}); }

// Backward subtracts output * output.grad, and sharp weights make the rest cancel. So that a 16-bit output's own
// rounding is not what is measured, both sides then get the same one, in as few bits as their other inputs.
TEST_P(Attending, WithSharpWeights) {
  Case sharp{{70, 9}, 3, 32, 0.1, 2.5};
  if (GetParam().open()->traits().dtype == DType::f32) return expect_right(GetParam(), sharp);
  ReferenceBackend reference;
  Rig rig(reference);
  run(rig, sharp);
  for (const double value : rig.results().at("output").values) {
    sharp.saved_output.push_back(from_bfloat16(to_bfloat16(static_cast<float>(value))));
  }
  expect_right(GetParam(), sharp);
}

}  // namespace
}  // namespace bert::testing
