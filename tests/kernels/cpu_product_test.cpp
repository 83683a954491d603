// The CPU's dense products, at sizes around every block's edge. CTest repeats this on older instruction sets, so that
// both oneDNN's product and the packed one are reached.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "kernels/cpu/matmul.h"
#include "kernels/cpu/packed_product.h"

namespace bert::cpu {
namespace {

struct Matrix {
  // Small whole numbers make every sum exact, in any order.
  Matrix(int64_t rows, int64_t columns, float unit, std::mt19937& random)
      : rows(rows), columns(columns), values(rows * columns) {
    for (float& value : values) value = unit * static_cast<float>(static_cast<int>(random() % 9) - 4);
  }
  Tensor tensor() { return {values.data(), DType::f32, rows, columns}; }
  float& at(int64_t row, int64_t column) { return values[row * columns + column]; }

  int64_t rows;
  int64_t columns;
  std::vector<float> values;
};

struct Layer {
  Layer(int64_t rows, int64_t inputs, int64_t outputs, float unit, std::mt19937 random = std::mt19937(1))
      : input(rows, inputs, unit, random),
        input_grad(rows, inputs, unit, random),
        weight(outputs, inputs, unit, random),
        weight_grad(outputs, inputs, unit, random),
        output(rows, outputs + 3, unit, random),  // the extra columns must be left alone
        output_grad(rows, outputs + 3, unit, random) {}

  void run(Context context, Write write) {
    std::vector<float> room(packed_product_scratch_bytes(context) / sizeof(float), NAN);
    context.scratch = {room.data(), DType::f32, 1, std::ssize(room)};
    const Parameter parameter{.working = weight.tensor(), .grad = weight_grad.tensor()};
    project(input.tensor(), parameter, output.tensor(), context);
    project_backward({input.tensor(), input_grad.tensor()}, parameter, output_grad.tensor(), write, context);
  }

  void run_plainly(Write write) {
    if (write == Write::overwrite) std::ranges::fill(input_grad.values, 0.0F);
    for (int64_t row = 0; row < input.rows; ++row) {
      for (int64_t out = 0; out < weight.rows; ++out) {
        output.at(row, out) = 0;
        for (int64_t in = 0; in < input.columns; ++in) {
          output.at(row, out) += input.at(row, in) * weight.at(out, in);
          input_grad.at(row, in) += output_grad.at(row, out) * weight.at(out, in);
          weight_grad.at(out, in) += output_grad.at(row, out) * input.at(row, in);
        }
      }
    }
  }

  void expect_same(const Layer& other) const {
    EXPECT_TRUE(output.values == other.output.values);
    EXPECT_TRUE(input_grad.values == other.input_grad.values);
    EXPECT_TRUE(weight_grad.values == other.weight_grad.values);
  }

  Matrix input, input_grad, weight, weight_grad, output, output_grad;
};

TEST(CpuProduct, IsExactOnWholeNumbers) {
  const int64_t shapes[][3] = {{1, 1, 1},      {6, 16, 16},    {7, 17, 5},    {256, 256, 384}, {257, 259, 385},
                               {1030, 18, 35}, {13, 1043, 21}, {5, 30, 7001}, {515, 3, 770}};
  for (const auto& [rows, inputs, outputs] : shapes) {
    for (const Write write : {Write::overwrite, Write::accumulate}) {
      Layer expected(rows, inputs, outputs, 1);
      expected.run_plainly(write);
      for (const int threads : {1, 2, 7}) {
        SCOPED_TRACE(fmt::format("{} x {} x {} on {} threads", rows, inputs, outputs, threads));
        Layer layer(rows, inputs, outputs, 1);
        layer.run({threads}, write);
        layer.expect_same(expected);
      }
    }
  }
}

TEST(CpuProduct, RoundsAlikeOnAnyNumberOfThreads) {
  Layer alone(600, 300, 530, 0.1F);
  Layer shared = alone;
  alone.run({.threads = 1, .fixed_tiles = true}, Write::accumulate);
  shared.run({.threads = 5, .fixed_tiles = true}, Write::accumulate);
  shared.expect_same(alone);
}

}  // namespace
}  // namespace bert::cpu
