// Drop on the CPU. Forward and backward are the same sweep, with an equal run of rows for each thread.
#include <algorithm>

#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/drop.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/dropout-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

void drop_row(const Drop& op, const Tensor& from, const Tensor& to, int64_t row) {
  if (from.data != to.data) std::copy_n(from.row<float>(row), from.cols, to.row<float>(row));
  if (op.dropout.active()) drop_channels(op.dropout, op.row_keys.as<uint64_t>()[row], to.row<float>(row), to.cols);
}

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bert::cpu {

HWY_EXPORT(drop_row);

namespace {

void drop(const Drop& op, const Tensor& from, const Tensor& to, const Context& context) {
#pragma omp parallel for num_threads(context.threads) schedule(static)
  for (int64_t row = 0; row < from.rows; ++row) HWY_DYNAMIC_DISPATCH(drop_row)(op, from, to, row);
}

}  // namespace

void forward(const Drop& op, const Context& context) { drop(op, op.input.value, op.output.value, context); }
void backward(const Drop& op, const Context& context) { drop(op, op.output.grad, op.input.grad, context); }

}  // namespace bert::cpu
#endif
