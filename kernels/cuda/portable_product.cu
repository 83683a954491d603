// A plain tiled matrix product in fp32 arithmetic. It is slow, and runs only where cuBLASLt refuses a product.
#include "kernels/cuda/common.cuh"
#include "kernels/cuda/matmul.h"

namespace bert::cuda {
namespace {

constexpr int kTile = kProductTile;
constexpr int kSide = 16;  // of the block's threads, and the depth of a step
constexpr int kOwn = kTile / kSide;

// op(a) by its rows, or op(b) by its columns: the value at (line, k) lies at line * line_stride + k * k_stride.
struct Factor {
  const void* data;
  int64_t lines, line_stride, k_stride;
};

Factor factor_of(const Matrix& matrix, bool lines_are_columns) {
  if (lines_are_columns) return {matrix.data, matrix.columns, matrix.leading, 1};
  return {matrix.data, matrix.rows, 1, matrix.leading};
}

template <class T>
BERT_DEVICE void load_tile(float (&tile)[kSide][kTile + 1], const Factor& factor, int64_t first_line, int64_t first_k,
                           int64_t depth) {
  // Neighbouring threads read neighbouring values.
  const int k = static_cast<int>(factor.k_stride == 1 ? threadIdx.x : threadIdx.y);
  unrolled<kOwn>([&](int i) {
    const int line = kSide * i + static_cast<int>(factor.k_stride == 1 ? threadIdx.y : threadIdx.x);
    const int64_t at = (first_line + line) * factor.line_stride + (first_k + k) * factor.k_stride;
    const bool is_real = first_line + line < factor.lines && first_k + k < depth;
    tile[k][line] = is_real ? static_cast<float>(static_cast<const T*>(factor.data)[at]) : 0.0F;
  });
}

// Grid: a block for each 64 x 64 tile of the result. Block: 16 by 16 threads. A thread owns 4 x 4 results, 16 apart
// each way. The factors go through shared memory, 16 terms of the sums at a time.
template <class T, class Result>
__global__ void portable_product(Factor a, Factor b, int64_t depth, Matrix d, Write write) {
  __shared__ float a_tile[kSide][kTile + 1];
  __shared__ float b_tile[kSide][kTile + 1];
  const int64_t first_row = int64_t{blockIdx.y} * kTile;
  const int64_t first_column = int64_t{blockIdx.x} * kTile;
  Floats<kOwn * kOwn> sums;
  for (int64_t first_k = 0; first_k < depth; first_k += kSide) {
    load_tile<T>(a_tile, a, first_row, first_k, depth);
    load_tile<T>(b_tile, b, first_column, first_k, depth);
    __syncthreads();
#pragma unroll 2
    for (int k = 0; k < kSide; ++k) {
      unrolled<kOwn * kOwn>([&](int i) {
        sums[i] += a_tile[k][i % kOwn * kSide + threadIdx.x] * b_tile[k][i / kOwn * kSide + threadIdx.y];
      });
    }
    __syncthreads();
  }
  unrolled<kOwn * kOwn>([&](int i) {
    const int64_t row = first_row + i % kOwn * kSide + threadIdx.x;
    const int64_t column = first_column + i / kOwn * kSide + threadIdx.y;
    if (row >= d.rows || column >= d.columns) return;
    Result& result = static_cast<Result*>(d.data)[column * d.leading + row];
    result = static_cast<Result>(write == Write::accumulate ? static_cast<float>(result) + sums[i] : sums[i]);
  });
}

}  // namespace

void multiply_portably(const Product& product, cudaStream_t stream) {
  const Matrix& a = product.a;
  const Matrix& d = product.d;
  dispatch(a.dtype, [&](auto tag) {
    using T = typename decltype(tag)::type;
    launch(d.dtype == DType::f32 ? portable_product<T, float> : portable_product<T, T>,
           {ceil_div(d.columns, kTile), ceil_div(d.rows, kTile), dim3(kSide, kSide)}, {stream},
           factor_of(a, a.is_transposed), factor_of(product.b, !product.b.is_transposed),
           a.is_transposed ? a.rows : a.columns, d, product.write);
  });
}

}  // namespace bert::cuda
