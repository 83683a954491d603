// GatherRows on the CPU. No row is chosen twice, so in backward no two threads write the same one.
#include <cstring>

#include "kernels/cpu/parallel.h"

namespace bert::cpu {

void forward(const GatherRows& op, const Context& context) {
  for_each_row("gathering rows", op.output.value.first_rows(op.indices.rows), context, [&](int64_t row) {
    const int32_t source = op.indices.as<int32_t>()[row];
    const Tensor target = op.output.value.row_range(row, 1);
    if (source < 0) {
      std::memset(target.data, 0, target.bytes());
    } else {
      std::memcpy(target.data, op.input.value.row_range(source, 1).data, target.bytes());
    }
  });
}

void backward(const GatherRows& op, const Context& context) {
  zero(op.input.grad, context);
  for_each_row("gathering rows", op.output.grad.first_rows(op.indices.rows), context, [&](int64_t row) {
    const int32_t source = op.indices.as<int32_t>()[row];
    const Tensor grad = op.output.grad.row_range(row, 1);
    if (source >= 0) std::memcpy(op.input.grad.row_range(source, 1).data, grad.data, grad.bytes());
  });
}

}  // namespace bert::cpu
