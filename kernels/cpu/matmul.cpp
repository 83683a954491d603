#include "kernels/cpu/matmul.h"

#include <dnnl.h>
#include <omp.h>

#include <algorithm>

#include "core/errors.h"

namespace bert::cpu {
namespace {

// The weights whose gradient is computed from spread-out copies of its operands, and the rows copied at a time.
constexpr int64_t kMostOnShortSide = 512;
constexpr int64_t kMostOnLongSide = 4096;
constexpr int64_t kSpreadRows = 512;
constexpr int64_t kLineFloats = 16;

bool uses_fixed_tiles = false;

// c[m, n] (+)= a[m, k] * b[k, n], where 'T' says that an operand is stored transposed.
void sgemm(char a_layout, char b_layout, int64_t m, int64_t n, int64_t k, const Tensor& a, const Tensor& b,
           const Tensor& c, Write write) {
  const auto multiply = [&](int64_t row, int64_t rows, int64_t column, int64_t columns) {
    return dnnl_sgemm(a_layout, b_layout, rows, columns, k, 1.0F, a.as<float>() + row * (a_layout == 'N' ? a.cols : 1),
                      a.cols, b.as<float>() + column * (b_layout == 'N' ? 1 : b.cols), b.cols,
                      write == Write::accumulate ? 1.0F : 0.0F, c.row<float>(row) + column, c.cols) == dnnl_success;
  };
  // Left to itself, oneDNN splits the sums by the thread count. Inside a parallel region it uses one thread.
  constexpr int64_t kTile = 384;
  // It is also a tenth slower on a result as wide as the vocabulary than on bands of it, whose weights stay in cache.
  const bool is_wide = b_layout == 'T' && n > 8 * std::max(m, kTile * omp_get_max_threads());
  bool succeeded = true;
  if (uses_fixed_tiles || is_wide) {
    const int64_t tile_rows = uses_fixed_tiles ? kTile : m;
#pragma omp parallel for collapse(2) schedule(dynamic) reduction(&& : succeeded)
    for (int64_t row = 0; row < m; row += tile_rows) {
      for (int64_t column = 0; column < n; column += kTile) {
        succeeded = multiply(row, std::min(tile_rows, m - row), column, std::min(kTile, n - column)) && succeeded;
      }
    }
  } else {
    succeeded = multiply(0, m, 0, n);
  }
  if (!succeeded) fail("oneDNN failed a {} x {} x {} product", m, n, k);
}

// oneDNN does not repack the operands of a narrow result. It then reads down their columns, and if the rows are a
// multiple of 2 KiB apart, a column falls into a few cache sets: that halves the speed with AVX2.
bool crowds_the_cache(const Tensor& operand) { return operand.cols % 512 == 0; }

// A copy at `room` with a spare cache line after each row.
Tensor spread_out(const Tensor& operand, float* room) {
  const Tensor copy{room, DType::f32, operand.rows, operand.cols + kLineFloats};
#pragma omp parallel for schedule(static)
  for (int64_t row = 0; row < operand.rows; ++row)
    std::copy_n(operand.row<float>(row), operand.cols, copy.row<float>(row));
  return copy;
}

// grad += output_grad^T * input
void add_weight_gradient(const Tensor& input, const Tensor& output_grad, const Tensor& grad, Scratch scratch) {
  const auto [short_side, long_side] = std::minmax(input.cols, output_grad.cols);
  // Up to 128, the copy costs more than it saves.
  const bool spreads = short_side > 128 && short_side <= kMostOnShortSide && long_side <= kMostOnLongSide &&
                       (crowds_the_cache(input) || crowds_the_cache(output_grad));
  const int64_t piece = spreads ? kSpreadRows : input.rows;
  for (int64_t first = 0; first < input.rows; first += piece) {
    const int64_t rows = std::min(piece, input.rows - first);
    Tensor a = output_grad.row_range(first, rows);
    Tensor b = input.row_range(first, rows);
    auto* next = static_cast<float*>(scratch.take(product_scratch_bytes(rows)));
    for (Tensor* operand : {&a, &b}) {
      if (!spreads || !crowds_the_cache(*operand)) continue;
      *operand = spread_out(*operand, next);
      next += operand->size();
    }
    sgemm('T', 'N', grad.rows, grad.cols, rows, a, b, grad, Write::accumulate);
  }
}

}  // namespace

int64_t product_scratch_bytes(int64_t rows) {
  return std::min(rows, kSpreadRows) * (kMostOnShortSide + kMostOnLongSide + 2 * kLineFloats) * int64_t{sizeof(float)};
}

void set_fixed_tiles(bool fixed) { uses_fixed_tiles = fixed; }

void project(const Tensor& input, const Parameter& weight, const Tensor& output) {
  if (input.rows == 0) return;
  sgemm('N', 'T', input.rows, weight.working.rows, input.cols, input, weight.working, output, Write::overwrite);
}

void project_backward(const Variable& input, const Parameter& weight, const Tensor& output_grad, Write input_grad,
                      Scratch scratch) {
  const int64_t rows = input.value.rows;
  const int64_t outputs = weight.working.rows;
  const int64_t inputs = weight.working.cols;
  if (rows == 0) return;
  add_weight_gradient(input.value, output_grad, weight.grad, scratch);
  sgemm('N', 'N', rows, inputs, outputs, output_grad, weight.working, input.grad, input_grad);
}

}  // namespace bert::cpu
