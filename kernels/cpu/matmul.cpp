#include "kernels/cpu/matmul.h"

#include <dnnl.h>
#include <omp.h>

#include <algorithm>

#include "core/errors.h"
#include "kernels/cpu/packed_product.h"

namespace bert::cpu {
namespace {

bool uses_fixed_tiles = false;

bool call_onednn(const Product& p) {
  return dnnl_sgemm(p.left.is_transposed ? 'T' : 'N', p.right.is_transposed ? 'T' : 'N', p.rows, p.columns, p.depth,
                    1.0F, p.left.data, p.left.stride, p.right.data, p.right.stride,
                    p.write == Write::accumulate ? 1.0F : 0.0F, p.result, p.result_stride) == dnnl_success;
}

void multiply_with_onednn(const Product& product) {
  // Left to itself, oneDNN splits the sums by the thread count. Inside a parallel region it uses one thread.
  constexpr int64_t kTile = 384;
  // It is also a tenth slower on a result as wide as the vocabulary than on bands of it, whose weights stay in cache.
  const bool is_wide =
      product.right.is_transposed && product.columns > 8 * std::max(product.rows, kTile * omp_get_max_threads());
  bool succeeded = true;
  if (uses_fixed_tiles || is_wide) {
    const int64_t tile_rows = uses_fixed_tiles ? kTile : product.rows;
#pragma omp parallel for collapse(2) schedule(dynamic) reduction(&& : succeeded)
    for (int64_t row = 0; row < product.rows; row += tile_rows) {
      for (int64_t column = 0; column < product.columns; column += kTile) {
        succeeded = call_onednn(product.part(row, tile_rows, column, kTile)) && succeeded;
      }
    }
  } else {
    succeeded = call_onednn(product);
  }
  if (!succeeded) fail("oneDNN failed a {} x {} x {} product", product.rows, product.columns, product.depth);
}

void multiply(const Product& product, Scratch scratch) {
  if (suits_packed_product()) {
    multiply_packed(product, scratch);
  } else {
    multiply_with_onednn(product);
  }
}

Factor as_stored(const Tensor& tensor) { return {tensor.as<float>(), tensor.cols, false}; }
Factor transposed(const Tensor& tensor) { return {tensor.as<float>(), tensor.cols, true}; }

}  // namespace

void set_fixed_tiles(bool fixed) { uses_fixed_tiles = fixed; }

void project(const Tensor& input, const Parameter& weight, const Tensor& output, Scratch scratch) {
  if (input.rows == 0) return;
  multiply({as_stored(input), transposed(weight.working), output.as<float>(), output.cols, input.rows,
            weight.working.rows, input.cols, Write::overwrite},
           scratch);
}

void project_backward(const Variable& input, const Parameter& weight, const Tensor& output_grad, Write input_grad,
                      Scratch scratch) {
  const int64_t rows = input.value.rows;
  const int64_t outputs = weight.working.rows;
  const int64_t inputs = weight.working.cols;
  if (rows == 0) return;
  multiply({transposed(output_grad), as_stored(input.value), weight.grad.as<float>(), weight.grad.cols,
            weight.grad.rows, inputs, rows, Write::accumulate},
           scratch);
  multiply({as_stored(output_grad), as_stored(weight.working), input.grad.as<float>(), input.grad.cols, rows, inputs,
            outputs, input_grad},
           scratch);
}

}  // namespace bert::cpu
