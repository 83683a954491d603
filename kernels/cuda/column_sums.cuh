// Sums over rows, for the gradients of biases and gains. A kernel's blocks each sum a part of the rows into working
// space, and a second kernel adds the parts in order.
#pragma once

#include "kernels/cuda/common.cuh"

namespace bert::cuda {

struct ColumnSums {
  static constexpr int kMaxTargets = 3;

  // `rows_per_part` trades the first kernel's parallelism against the second's traffic.
  ColumnSums(int64_t rows, int64_t rows_per_part, int64_t width, int targets, const Context& context);

  BERT_DEVICE void write(int64_t part, int target, int64_t column, const Floats<>& sums) const {
    if (column < padded_width) store(memory + (part * targets + target) * padded_width + column, sums);
  }
  // A null target is skipped.
  void add_to(const Context& context, float* first, float* second = nullptr, float* third = nullptr) const;

  int64_t width;
  int64_t padded_width;
  int targets;
  int64_t parts;
  float* memory;  // [parts, targets, padded_width]
};

// A filter on rows: those whose key equals `wanted`, or all of them if there are no keys.
struct RowFilter {
  const int32_t* keys = nullptr;
  int32_t wanted = 0;
};

// target[0, width) += the sum of the first `width` columns of `values`.
void add_column_sums(const Tensor& values, int64_t width, float* target, RowFilter filter, const Context& context);

}  // namespace bert::cuda
