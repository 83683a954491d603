#include "kernels/cpu/matmul.h"

#include <dnnl.h>
#include <omp.h>

#include <algorithm>

#include "core/errors.h"
#include "kernels/cpu/kernels.h"

namespace bert::cpu {
namespace {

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

}  // namespace

void set_fixed_tiles(bool fixed) { uses_fixed_tiles = fixed; }

void project(const Tensor& input, const Parameter& weight, const Tensor& output) {
  if (input.rows == 0) return;
  sgemm('N', 'T', input.rows, weight.working.rows, input.cols, input, weight.working, output, Write::overwrite);
}

void project_backward(const Variable& input, const Parameter& weight, const Tensor& output_grad, Write input_grad) {
  const int64_t rows = input.value.rows;
  const int64_t outputs = weight.working.rows;
  const int64_t inputs = weight.working.cols;
  if (rows == 0) return;
  sgemm('T', 'N', outputs, inputs, rows, output_grad, input.value, weight.grad, Write::accumulate);
  sgemm('N', 'N', rows, inputs, outputs, output_grad, weight.working, input.grad, input_grad);
}

}  // namespace bert::cpu
