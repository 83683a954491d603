// Drop on the CPU. Forward and backward are the same sweep.
#include "kernels/cpu/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/drop.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/dropout-inl.h"
#include "kernels/cpu/storage-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

void drop_row(const Drop& op, const Tensor& from, const Tensor& to, int64_t row, Room room) {
  float* values = blank_row(to, row, room);
  convert(read_row(from, row, room), values, to.cols);
  if (op.dropout.active()) drop_channels(op.dropout, op.row_keys.as<uint64_t>()[row], values, to.cols);
  write_row(values, to, row);
}

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bert::cpu {

HWY_EXPORT(drop_row);

namespace {

void drop(const Drop& op, const Tensor& from, const Tensor& to, const Context& context) {
  for_each_row("dropout", from, context, [&](int64_t row, Room room) {
    HWY_DYNAMIC_DISPATCH(drop_row)(op, from, to, row, room);
  });
}

}  // namespace

void forward(const Drop& op, const Context& context) { drop(op, op.input.value, op.output.value, context); }
void backward(const Drop& op, const Context& context) { drop(op, op.output.grad, op.input.grad, context); }

}  // namespace bert::cpu
#endif
