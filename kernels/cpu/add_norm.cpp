// AddNorm on the CPU: bias, dropout, residual and LayerNorm, all done to one row while it is in the first-level cache.
//
// In forward each thread takes an equal run of rows. In backward the threads take the parts that ColumnSums cuts.
#include <algorithm>

#include "kernels/cpu/column_sums.h"
#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/add_norm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/dropout-inl.h"
#include "kernels/cpu/layer_norm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

void add_norm_row(const AddNorm& op, int64_t row) {
  const int64_t width = op.input.value.cols;
  const float* input = op.input.value.row<float>(row);
  float* sum = op.norm.normalized.row<float>(row);
  if (op.input_bias.present()) {
    add_rows(input, op.input_bias.master.as<float>(), sum, width);
  } else if (sum != input) {
    std::copy_n(input, width, sum);
  }
  if (op.dropout.active()) drop_channels(op.dropout, op.row_keys.as<uint64_t>()[row], sum, width);
  if (op.residual.value.present()) add_rows(sum, op.residual.value.row<float>(row), sum, width);
  normalize_row(op.norm, row, op.output.value.row<float>(row));
}

// `sums` has three runs of H values: for the gain, the norm's bias and the input's bias.
void add_norm_rows_backward(const AddNorm& op, int64_t first, int64_t end, float* sums) {
  const int64_t width = op.input.value.cols;
  float* input_bias_sums = sums + 2 * width;
  for (int64_t row = first; row < end; ++row) {
    float* grad = op.input.grad.row<float>(row);
    normalize_row_backward(op.norm, row, op.output.grad.row<float>(row), grad, sums);
    if (op.residual.value.present()) std::copy_n(grad, width, op.residual.grad.row<float>(row));
    if (op.dropout.active()) drop_channels(op.dropout, op.row_keys.as<uint64_t>()[row], grad, width);
    add_rows(input_bias_sums, grad, input_bias_sums, width);
  }
}

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bert::cpu {

HWY_EXPORT(add_norm_row);
HWY_EXPORT(add_norm_rows_backward);

void forward(const AddNorm& op, const Context& context) {
#pragma omp parallel for num_threads(context.threads) schedule(static)
  for (int64_t row = 0; row < op.input.value.rows; ++row) HWY_DYNAMIC_DISPATCH(add_norm_row)(op, row);
}

void backward(const AddNorm& op, const Context& context) {
  ColumnSums::add(op.input.value.rows, op.input.value.cols,
                  {op.norm.gain.grad.as<float>(), op.norm.bias.grad.as<float>(), op.input_bias.grad.as<float>()},
                  context, [&](int64_t first, int64_t end, float* sums) {
                    HWY_DYNAMIC_DISPATCH(add_norm_rows_backward)(op, first, end, sums);
                  });
}

}  // namespace bert::cpu
#endif
