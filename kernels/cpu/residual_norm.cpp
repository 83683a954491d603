// ResidualNorm on the CPU: bias, dropout, the residual and LayerNorm, all done to one row while it is in the
// first-level cache.
#include <algorithm>

#include "kernels/cpu/column_sums.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/residual_norm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/dropout-inl.h"
#include "kernels/cpu/layer_norm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

HWY_INLINE void add_to_stream(const ResidualNorm& op, int64_t row, Room room) {
  const int64_t width = op.stream.value.cols;
  const float* input = read_row(op.input.value, row, room);
  float* stream = blank_row(op.stream.value, row, room);
  if (op.input_bias.present()) {
    add_rows(input, op.input_bias.master.as<float>(), stream, width);
  } else {
    convert(input, stream, width);
  }
  if (op.dropout.active()) drop_channels(op.dropout, op.row_keys.as<uint64_t>()[row], stream, width);
  add_rows(stream, read_row(op.residual, row, room), stream, width);
  write_row(stream, op.stream.value, row);
}

// The norm is of the stream as it is stored, so that backward finds the same output again.
void residual_norm_row(const ResidualNorm& op, int64_t row, Room room) {
  if (op.input.value.present()) add_to_stream(op, row, room);
  const float* stream = read_row(op.stream.value, row, room);
  RowStatistics& saved = op.statistics.as<RowStatistics>()[row];
  if (op.input.value.present()) saved = statistics_of(stream, op.stream.value.cols, op.epsilon);
  const auto normalized = [stream, statistics = saved](auto d, int64_t i)
                              HWY_ATTR { return statistics.normalized(d, stream + i); };
  float* output = blank_row(op.output.value, row, room);
  scale_and_shift(op.gain, op.bias, normalized, output);
  write_row(output, op.output.value, row);
}

// `sums` has runs of H values: for the gain, the norm's bias and the input's bias, and two more as working space.
void residual_norm_row_backward(const ResidualNorm& op, int64_t row, float* sums, Room room) {
  const int64_t width = op.stream.value.cols;
  float* input_bias_sums = sums + 2 * width;
  float* normalized = sums + 3 * width;
  float* grad = sums + 4 * width;
  const float* stream = read_row(op.stream.value, row, room);
  const RowStatistics statistics = op.statistics.as<RowStatistics>()[row];
  for_each_vector(
      width, [&](auto d, int64_t i) HWY_ATTR { hn::StoreU(statistics.normalized(d, stream + i), d, normalized + i); });
  normalize_backward(op.gain, normalized, statistics.inverse_std, read_row(op.output.grad, row, room), grad, sums);
  if (op.stream_grad == Write::accumulate) add_rows(read_row(op.stream.grad, row, room), grad, grad, width);
  write_row(grad, op.stream.grad, row);
  if (op.dropout.active()) drop_channels(op.dropout, op.row_keys.as<uint64_t>()[row], grad, width);
  if (op.input.grad.data != op.stream.grad.data) write_row(grad, op.input.grad, row);
  if (op.input_bias.grad.present()) add_rows(input_bias_sums, grad, input_bias_sums, width);
}

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bert::cpu {

HWY_EXPORT(residual_norm_row);
HWY_EXPORT(residual_norm_row_backward);

void forward(const ResidualNorm& op, const Context& context) {
  for_each_row("norm", op.stream.value, context, [&](int64_t row, Room room) {
    HWY_DYNAMIC_DISPATCH(residual_norm_row)(op, row, room);
  });
}

void backward(const ResidualNorm& op, const Context& context) {
  ColumnSums::add(
      "norm's backward", op.stream.value,
      {op.gain.grad.as<float>(), op.bias.grad.as<float>(), op.input_bias.grad.as<float>(), nullptr, nullptr}, context,
      [&](int64_t row, float* sums, Room room) {
        HWY_DYNAMIC_DISPATCH(residual_norm_row_backward)(op, row, sums, room);
      });
}

}  // namespace bert::cpu
#endif
