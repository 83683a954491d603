// AddNorm on the CPU: bias, dropout, residual and LayerNorm, all done to one row while it is in the first-level cache.
#include <algorithm>

#include "kernels/cpu/column_sums.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/add_norm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/dropout-inl.h"
#include "kernels/cpu/layer_norm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

void add_norm_row(const AddNorm& op, int64_t row, Room room) {
  const int64_t width = op.input.value.cols;
  const float* input = read_row(op.input.value, row, room);
  float* sum = blank_row(op.norm.normalized, row, room);
  if (op.input_bias.present()) {
    add_rows(input, op.input_bias.master.as<float>(), sum, width);
  } else {
    convert(input, sum, width);
  }
  if (op.dropout.active()) drop_channels(op.dropout, op.row_keys.as<uint64_t>()[row], sum, width);
  if (op.residual.value.present()) add_rows(sum, read_row(op.residual.value, row, room), sum, width);
  float* output = blank_row(op.output.value, row, room);
  normalize_row(op.norm, row, sum, output);
  write_row(output, op.output.value, row);
}

// `sums` has three runs of H values: for the gain, the norm's bias and the input's bias.
void add_norm_row_backward(const AddNorm& op, int64_t row, float* sums, Room room) {
  const int64_t width = op.input.value.cols;
  float* input_bias_sums = sums + 2 * width;
  const float* output_grad = read_row(op.output.grad, row, room);
  float* grad = blank_row(op.input.grad, row, room);
  normalize_row_backward(op.norm, row, output_grad, grad, sums, room);
  if (op.residual.value.present()) write_row(grad, op.residual.grad, row);
  if (op.dropout.active()) drop_channels(op.dropout, op.row_keys.as<uint64_t>()[row], grad, width);
  add_rows(input_bias_sums, grad, input_bias_sums, width);
  write_row(grad, op.input.grad, row);
}

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bert::cpu {

HWY_EXPORT(add_norm_row);
HWY_EXPORT(add_norm_row_backward);

void forward(const AddNorm& op, const Context& context) {
  for_each_row("norm", op.input.value, context, [&](int64_t row, Room room) {
    HWY_DYNAMIC_DISPATCH(add_norm_row)(op, row, room);
  });
}

void backward(const AddNorm& op, const Context& context) {
  ColumnSums::add("norm's backward", op.input.value,
                  {op.norm.gain.grad.as<float>(), op.norm.bias.grad.as<float>(), op.input_bias.grad.as<float>()},
                  context, [&](int64_t row, float* sums, Room room) {
                    HWY_DYNAMIC_DISPATCH(add_norm_row_backward)(op, row, sums, room);
                  });
}

}  // namespace bert::cpu
#endif
