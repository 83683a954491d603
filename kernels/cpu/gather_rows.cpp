// GatherRows on the CPU. Each thread copies an equal run of the chosen rows. No row is chosen twice, so in backward no
// two threads write the same one.
#include <algorithm>

#include "kernels/cpu/kernels.h"

namespace bert::cpu {

void forward(const GatherRows& op, const Context& context) {
  const int64_t width = op.output.value.cols;
#pragma omp parallel for num_threads(context.threads) schedule(static)
  for (int64_t row = 0; row < op.indices.rows; ++row) {
    const int32_t source = op.indices.as<int32_t>()[row];
    if (source < 0) {
      std::fill_n(op.output.value.row<float>(row), width, 0.0F);
    } else {
      std::copy_n(op.input.value.row<float>(source), width, op.output.value.row<float>(row));
    }
  }
}

void backward(const GatherRows& op, const Context& context) {
  zero(op.input.grad, context);
#pragma omp parallel for num_threads(context.threads) schedule(static)
  for (int64_t row = 0; row < op.indices.rows; ++row) {
    const int32_t source = op.indices.as<int32_t>()[row];
    if (source < 0) continue;
    std::copy_n(op.output.grad.row<float>(row), op.output.grad.cols, op.input.grad.row<float>(source));
  }
}

}  // namespace bert::cpu
