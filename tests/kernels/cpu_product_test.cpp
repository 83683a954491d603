// The CPU's dense products, at sizes around every block's edge. CTest repeats this on older instruction sets, so that
// bf16 is multiplied both by oneDNN and by widening.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "backend/cpu_backend.h"
#include "backend/host_copy.h"
#include "core/float16.h"
#include "kernels/cpu/packed_tiles.h"
#include "tests/support/rig.h"

namespace bert::testing {
namespace {

struct DenseShape {
  int64_t rows, inputs, outputs;
};

struct DenseValues {
  Values input, input_grad, weight, weight_grad, output, output_grad;

  bool operator==(const DenseValues&) const = default;
};

// With a unit of 1, small whole numbers make every sum exact, in any order.
DenseValues draw_dense(const DenseShape& shape, double unit) {
  std::mt19937 random(1);
  const auto draw = [&](int64_t count) {
    Values values(count);
    for (double& value : values) value = unit * (static_cast<int>(random() % 9) - 4);
    return values;
  };
  const auto& [rows, inputs, outputs] = shape;
  // The outputs' three extra columns must be left alone.
  return {draw(rows * inputs),    draw(rows * inputs),        draw(outputs * inputs),
          draw(outputs * inputs), draw(rows * (outputs + 3)), draw(rows * (outputs + 3))};
}

struct DenseRun {
  Precision precision;
  Write write = Write::accumulate;
  int threads = 1;
  bool reproducible = false;
  bool packs_ahead = true;
};

DenseValues run_dense(const DenseShape& shape, const DenseValues& start, const DenseRun& run) {
  CpuBackend backend(run.threads, CpuBackend::default_traits(run.threads, 0, run.precision), run.reproducible);
  Rig rig(backend);
  const auto& [rows, inputs, outputs] = shape;
  const auto variable = [&](int64_t cols, const Values& value, const Values& grad) {
    const DType dtype = backend.traits().dtype;
    return Variable{rig.filled(dtype, shape.rows, cols, value), rig.filled(dtype, shape.rows, cols, grad)};
  };
  Linear op{.input = variable(inputs, start.input, start.input_grad),
            .weight = rig.parameter(outputs, inputs),
            .output = variable(outputs + 3, start.output, start.output_grad),
            .input_grad = run.write};
  upload(backend, op.weight.master, start.weight);
  upload(backend, op.weight.grad, start.weight_grad);
  if (!run.packs_ahead) op.weight.packed = {};
  rig.plan_scratch({.rows = rows, .hidden = 1, .heads = 1});
  backend.forward(op);
  backend.backward(op);
  DenseValues end = start;
  end.input_grad = download(backend, op.input.grad);
  end.weight_grad = download(backend, op.weight.grad);
  end.output = download(backend, op.output.value);
  return end;
}

DenseValues run_plainly(const DenseShape& shape, DenseValues dense, Write write) {
  if (write == Write::overwrite) std::ranges::fill(dense.input_grad, 0);
  for (int64_t row = 0; row < shape.rows; ++row) {
    for (int64_t out = 0; out < shape.outputs; ++out) {
      const int64_t at = row * (shape.outputs + 3) + out;
      double sum = 0;
      for (int64_t in = 0; in < shape.inputs; ++in) {
        const double input = dense.input[row * shape.inputs + in];
        const double weight = dense.weight[out * shape.inputs + in];
        sum += input * weight;
        dense.input_grad[row * shape.inputs + in] += dense.output_grad[at] * weight;
        dense.weight_grad[out * shape.inputs + in] += dense.output_grad[at] * input;
      }
      dense.output[at] = sum;
    }
  }
  return dense;
}

// Only a whole sum is rounded, and a weight's gradient never is.
DenseValues rounded_once(DenseValues dense) {
  for (Values* values : {&dense.output, &dense.input_grad}) {
    for (double& value : *values) value = from_bfloat16(to_bfloat16(static_cast<float>(value)));
  }
  return dense;
}

TEST(CpuProduct, IsExactOnWholeNumbers) {
  const DenseShape shapes[] = {{1, 1, 1},      {6, 16, 16},    {7, 17, 5},    {192, 256, 384}, {257, 259, 385},
                               {1160, 18, 35}, {13, 1043, 21}, {5, 30, 7001}, {515, 3, 770},   {4099, 65, 97}};
  for (const DenseShape& shape : shapes) {
    const DenseValues start = draw_dense(shape, 1);
    for (const Write write : {Write::overwrite, Write::accumulate}) {
      const DenseValues exact = run_plainly(shape, start, write);
      const DenseValues rounded = rounded_once(exact);
      // Nine threads cut the last shape's depth.
      for (const int threads : {1, 2, 9}) {
        SCOPED_TRACE(fmt::format("{} x {} x {} on {} threads", shape.rows, shape.inputs, shape.outputs, threads));
        EXPECT_TRUE(run_dense(shape, start, {Precision::fp32, write, threads}) == exact);
        EXPECT_TRUE(run_dense(shape, start, {Precision::bf16, write, threads, false, threads > 1}) == rounded);
      }
    }
  }
}

TEST(CpuProduct, RoundsAlikeOnAnyNumberOfThreads) {
  const DenseShape shape{2100, 130, 200};
  const DenseValues start = draw_dense(shape, 0.1);
  for (const Precision precision : {Precision::fp32, Precision::bf16}) {
    EXPECT_TRUE(run_dense(shape, start, {.precision = precision, .threads = 1, .reproducible = true}) ==
                run_dense(shape, start, {.precision = precision, .threads = 9, .reproducible = true}));
  }
}

TEST(CpuProduct, RoundsWeightsToTheNearestEvenAndKeepsANan) {
  const float odd_nan = std::bit_cast<float>(0x7FFFFFFFU);  // which adding a half would turn into -0
  const Values weights = {1 + 0x1p-8, 1 + 0x3p-8, -1 - 0x1.01p-8, INFINITY, odd_nan};
  const DenseShape shape{1, 1, 5};
  DenseValues start = draw_dense(shape, 1);
  start.input = {1};
  start.weight = weights;
  const Values output = run_dense(shape, start, {Precision::bf16}).output;
  EXPECT_EQ(Values(output.begin(), output.begin() + 4), (Values{1, 1 + 0x1p-6, -1 - 0x1p-7, INFINITY}));
  EXPECT_TRUE(std::isnan(output[4]));
}

// A shape for which oneDNN had only its plain loops would end a run.
TEST(OneDnn, HasAFastKernelForEveryTile) {
  if (cpu::bf16_instructions().empty()) GTEST_SKIP() << "this processor has no instructions for bf16";
  const std::vector<cpu::Bf16> ones(size_t{768} * 384, to_bfloat16(1));
  for (int64_t rows = 32; rows <= 96; rows += 32) {
    for (int64_t columns = 64; columns <= 384; columns += 64) {
      for (int64_t depth = 32; depth <= 768; depth += 32) {
        std::vector<float> sums(rows * columns, NAN);
        for (const Write write : {Write::overwrite, Write::accumulate}) {
          cpu::multiply_with_onednn({ones.data(), ones.data(), sums.data(), rows, columns, depth, write});
        }
        ASSERT_EQ(std::ranges::count(sums, 2.0F * depth), rows * columns) << rows << " x " << columns << " x " << depth;
      }
    }
  }
}

}  // namespace
}  // namespace bert::testing
