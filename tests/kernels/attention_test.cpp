// Attention, forward and backward, row by row against the fp64 reference.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>

#include "backend/tunable.h"
#include "core/errors.h"
#include "core/float16.h"
#include "device/gpus.h"
#include "kernels/limits.h"
#include "tests/reference/reference_backend.h"
#include "tests/support/rig.h"

namespace bert::testing {
namespace {

class Attending : public OnEveryDevice {};
BERT_TEST_ON_EVERY_DEVICE(Attending);

// The GPU's tiles have 16, 32 and 64 rows, and the CPU's 48.
const std::vector<int32_t> kEdgeLengths = {1, 2, 15, 16, 17, 31, 32, 33, 47, 48, 49, 63, 64, 65, 127, 128, 129};
constexpr int32_t kOneKernelLength = 128;

struct Case {
  std::vector<int32_t> lengths;
  int heads = 1;
  int64_t head_size = 32;
  double dropout = 0;
  double spread = 1;
  // Changes one sequence's random values, [length, 3H].
  std::function<void(std::span<double> qkv, size_t sequence)> shape;
  Values saved_output;  // if given, backward reads this in place of what forward wrote
  bool one_kernel = false;
  std::optional<int64_t> scratch_floats;  // if not as planned. With none, there is no bias gradient
  bool has_bias = true;
  int32_t reach = Attention::kWholeSequence;
  bool is_rotated = false;
};

// Every angle is random, so that no wrong position or channel finds a similar one.
Tensor random_rotation(Rig& rig, int64_t length, int64_t head_size) {
  const int64_t half = head_size / 2;
  const Values angles = rig.draw(length * half, 3);
  Values table(length * head_size);
  for (int64_t i = 0; i < std::ssize(angles); ++i) {
    table[i / half * head_size + i % half] = static_cast<float>(std::cos(angles[i]));
    table[i / half * head_size + half + i % half] = static_cast<float>(std::sin(angles[i]));
  }
  return rig.filled(DType::f32, length, head_size, table);
}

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
      .output = rig.output(rows, hidden),
      .qkv_bias_grad = c.has_bias && c.scratch_floats != 0 ? rig.parameter(1, 3 * hidden).grad : Tensor(),
      .reach = c.reach,
      .rotation = c.is_rotated ? random_rotation(rig, std::ranges::max(c.lengths), c.head_size) : Tensor()};
  if (Tunable* tunable = rig.backend.tunable()) tunable->use_tactics({.one_kernel_attention = c.one_kernel});
  rig.plan_scratch({rows, hidden, 3 * hidden, c.heads, op.max_length});
  if (c.scratch_floats) rig.backend.use_scratch(rig.blank(DType::f32, *c.scratch_floats, 1));
  rig.backend.forward(op);
  rig.record("output", op.output.value);
  if (!c.saved_output.empty()) upload(rig.backend, op.output.value, c.saved_output);
  rig.backend.backward(op);
  rig.record("qkv gradient", op.qkv.grad);
  if (op.qkv_bias_grad.present()) rig.record("bias gradient", op.qkv_bias_grad);
}

void expect_right_as_given(const TestDevice& device, const Case& c) {
  SCOPED_TRACE(fmt::format("head size {}, dropout {}, one kernel {}, reach {}, rotated {}", c.head_size, c.dropout,
                           c.one_kernel, c.reach, c.is_rotated));
  expect_like_reference(device, [&](Rig& rig) { run(rig, c); });
}

bool has_one_kernel(const TestDevice& device, int64_t head_size) {
  const std::unique_ptr<Backend> backend = device.open();
  return backend->tunable() != nullptr && backend->tunable()->has_one_kernel_attention(head_size, kOneKernelLength);
}

// Where the device has a one-kernel backward pass, also by that, on the sequences that are short enough.
void expect_right(const TestDevice& device, Case c) {
  expect_right_as_given(device, c);
  if (!has_one_kernel(device, c.head_size)) return;
  std::erase_if(c.lengths, [](int32_t length) { return length > kOneKernelLength; });
  c.one_kernel = true;
  expect_right_as_given(device, c);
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

// The kernels pad a tile with keys of zeros, which score 0. Beside real scores near -180 such a key's weight would be
// infinite, and its zeros would turn that into NaN. Scores near 180 overflow unless the highest is taken off first.
// Such scores have too few bits after the point to be compared with the reference.
TEST_P(Attending, StaysFiniteWithScoresFarFromZero) {
  const std::unique_ptr<Backend> backend = GetParam().open();
  for (const int64_t size : {32, 64, 128}) {
    const auto shift_scores = [size](std::span<double> qkv, size_t sequence) {
      for (size_t row = 0; row < qkv.size(); row += 3 * size) {
        qkv[row] = std::round(180 * std::sqrt(size) / 32);
        qkv[row + size] = sequence == 0 ? 32 : -32;
      }
    };
    for (const bool one_kernel : {false, true}) {
      if (one_kernel && !has_one_kernel(GetParam(), size)) continue;
      for (const int32_t reach : {Attention::kWholeSequence, 3}) {
        Rig rig(*backend);
        run(rig, {.lengths = {5, 1, 17, 70},
                  .head_size = size,
                  .shape = shift_scores,
                  .one_kernel = one_kernel,
                  .reach = reach});
        for (const auto& [name, result] : rig.results()) {
          EXPECT_TRUE(std::ranges::all_of(result.values, [](double value) { return std::isfinite(value); }))
              << name << ", head size " << size << ", one kernel " << one_kernel << ", reach " << reach;
        }
      }
    }
  }
}

TEST_P(Attending, WithoutABias) { expect_right(GetParam(), {.lengths = {3, 17}, .heads = 2, .has_bias = false}); }

TEST_P(Attending, WithTheLargestHeadThatTheGpuTakes) {
  using Kernel = cuda::PortableAttention;
  const int shared_bytes = GetParam().open()->traits().max_shared_bytes;
  const int size =
      shared_bytes > 0 ? Kernel::max_head_size(shared_bytes) : Kernel::kMaxHeadSize + 1;  // a CPU takes any
  expect_right(GetParam(), {.lengths = {33}, .head_size = size});
  expect_right(GetParam(), {.lengths = {33}, .head_size = size / 2 * 2, .reach = 7, .is_rotated = true});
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

// With a short reach, most queries see no key of the first block that they meet.
TEST_P(Attending, WithinAWindow) {
  for (const int32_t reach : {0, 1, 15, 16, 23, 64, 65, 100, 198, 199}) {
    expect_right_as_given(GetParam(), {.lengths = {1, 17, 65, 200}, .dropout = reach % 2 * 0.25, .reach = reach});
  }
}

// Among many random keys, 16-bit rounding would hide one too many or too few. Here a query favours the last key within
// its reach on each side, and the first beyond it.
TEST_P(Attending, SeesExactlyToTheEdgesOfItsWindow) {
  for (const auto& [size, reach] : {std::pair{32, 79}, {64, 64}, {64, 78}, {128, 31}}) {
    const auto aim_queries = [size = size, reach = reach](std::span<double> qkv, size_t /*sequence*/) {
      const int64_t length = std::ssize(qkv) / (3 * size);
      const double strength = std::round(8 * 4 / std::sqrt(size)) / 8;  // a score of about 4
      const auto key = [&](int64_t row, int64_t i) -> double& { return qkv[(3 * row + 1) * size + i]; };
      for (int64_t i = 0; i < length * size; ++i) key(i / size, i % size) = std::copysign(1, key(i / size, i % size));
      for (int64_t i = 0; i < length * size; ++i) {
        const int64_t row = i / size;
        double& query = qkv[3 * row * size + i % size] = 0;
        for (const int64_t other : {row - reach - 1, row - reach, row + reach, row + reach + 1}) {
          if (other >= 0 && other < length) query += strength * key(other, i % size);
        }
      }
    };
    expect_right_as_given(GetParam(), {.lengths = {210}, .head_size = size, .shape = aim_queries, .reach = reach});
  }
}

TEST_P(Attending, RotatedWithHeadsOfAnyEvenSize) {
  for (const int64_t size : {2, 26, 32, 64, 80, 128}) {
    expect_right_as_given(GetParam(), {.lengths = {3, 17, 130}, .heads = 2, .head_size = size, .is_rotated = true});
  }
}

TEST_P(Attending, RotatedWithinAWindow) {
  for (const int64_t size : {32, 64, 128}) {
    for (const double dropout : {0.0, 0.25}) {
      expect_right_as_given(
          GetParam(),
          {.lengths = {1, 64, 40, 193}, .head_size = size, .dropout = dropout, .reach = 64, .is_rotated = true});
    }
  }
}

// The one-kernel backward pass knows neither, so the results are right only if it stands aside.
TEST_P(Attending, KeepsItsWindowAndRotationWhateverTheTactics) {
  expect_right_as_given(GetParam(), {.lengths = {40, 7}, .one_kernel = true, .reach = 5});
  expect_right_as_given(GetParam(), {.lengths = {40, 7}, .one_kernel = true, .is_rotated = true});
}

// A GPU then packs its tiles, and searches for a tile's sequence in one, two or three rounds.
TEST_P(Attending, OnALongSequenceAmongManyShort) {
  for (const int count : {12, 70, 1030}) {
    std::vector<int32_t> lengths(count);
    for (int i = 0; i < count; ++i) lengths[i] = count < 100 ? i * 5 % 19 : i % 3;
    lengths[count / 2] = 200;
    lengths.back() = 64;
    Case c{.lengths = lengths, .heads = count < 100 ? 2 : 1, .dropout = 0.1};
    if (count < 100) expect_right_as_given(GetParam(), c);
    c.reach = count == 12 ? Attention::kWholeSequence : 20;
    c.is_rotated = true;
    expect_right_as_given(GetParam(), c);
  }
}

TEST_P(Attending, RepeatsItsBits) {
  const std::unique_ptr<Backend> backend = GetParam().open();
  for (const bool one_kernel : {false, true}) {
    const Case c{.lengths = {90, 5, 33}, .heads = 2, .head_size = 64, .dropout = 0.1, .one_kernel = one_kernel};
    Rig first(*backend);
    Rig second(*backend);
    run(first, c);
    run(second, c);
    for (const auto& [name, result] : first.results()) EXPECT_EQ(second.results().at(name).values, result.values);
  }
}

// For the devices that attend on tensor cores.
class AttendingInOneKernel : public OnEveryDevice {};

std::vector<TestDevice> tensor_core_devices() {
  GpuReport report;
  find_gpus(report);
  std::vector<TestDevice> devices = test_devices();
  std::erase_if(devices, [&](const TestDevice& device) {
    return !device.name.ends_with("16") || report.gpus[0].generation < 70;
  });
  return devices;
}

INSTANTIATE_TEST_SUITE_P(On, AttendingInOneKernel, ::testing::ValuesIn(tensor_core_devices()),
                         [](const auto& device) { return device.param.name; });
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(AttendingInOneKernel);

// Two kernels need working space for what the first hands to the second, so doing without shows which path ran.
TEST_P(AttendingInOneKernel, RunsWhereTheTacticsSaySoAndTheSequencesFit) {
  const auto expect_two_kernels = [](const Case& c) {
    const std::unique_ptr<Backend> backend = GetParam().open();
    Rig rig(*backend);
    EXPECT_THAT([&] { run(rig, c); }, ::testing::ThrowsMessage<Error>(::testing::HasSubstr("working space")));
  };
  for (const int64_t size : {32, 64, 128}) {
    const Case c{.lengths = {kOneKernelLength, 7}, .head_size = size, .one_kernel = true, .scratch_floats = 0};
    // Only some cards have the shared memory for the largest heads.
    const bool fits = has_one_kernel(GetParam(), size);
    EXPECT_TRUE(fits || size == 128);
    fits ? expect_right_as_given(GetParam(), c) : expect_two_kernels(c);
  }
  expect_two_kernels({.lengths = {7}, .scratch_floats = 0});
  expect_two_kernels({.lengths = {7}, .head_size = 48, .one_kernel = true, .scratch_floats = 0});
  expect_two_kernels({.lengths = {kOneKernelLength + 1}, .one_kernel = true, .scratch_floats = 0});
}

TEST_P(AttendingInOneKernel, TakesEmptySequences) {
  expect_right_as_given(GetParam(), {.lengths = {0, 20, 0, 100}, .heads = 2, .head_size = 64, .one_kernel = true});
}

// The kernel leaves a row of 3H sums for each sequence, if all of them fit.
TEST_P(AttendingInOneKernel, FindsTheBiasGradientInLittleWorkingSpace) {
  for (const int64_t floats : {3 * 96, 3 * 96 - 1}) {
    expect_right_as_given(GetParam(), {.lengths = {3, 1, 9}, .one_kernel = true, .scratch_floats = floats});
  }
}

}  // namespace
}  // namespace bert::testing
