#include <algorithm>

#include "kernels/cpu/kernels.h"

namespace bert::cpu {

void forward(const GatherRows& op, Scratch /*scratch*/) {
  const int64_t width = op.output.value.cols;
#pragma omp parallel for schedule(static)
  for (int64_t row = 0; row < op.indices.rows; ++row) {
    const int32_t source = op.indices.as<int32_t>()[row];
    if (source < 0) {
      std::fill_n(op.output.value.row<float>(row), width, 0.0F);
    } else {
      std::copy_n(op.input.value.row<float>(source), width, op.output.value.row<float>(row));
    }
  }
}

void backward(const GatherRows& op, Scratch /*scratch*/) {
  zero(op.input.grad);
#pragma omp parallel for schedule(static)
  for (int64_t row = 0; row < op.indices.rows; ++row) {
    const int32_t source = op.indices.as<int32_t>()[row];
    if (source < 0) continue;
    std::copy_n(op.output.grad.row<float>(row), op.output.grad.cols, op.input.grad.row<float>(source));
  }
}

}  // namespace bert::cpu
