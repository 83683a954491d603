// ResidualNorm on the CPU: bias, dropout, the residual and LayerNorm, all done to one row while it is in the
// first-level cache.
//
// In forward each thread takes an equal run of rows. In backward the threads take the parts that ColumnSums cuts.
#include <algorithm>

#include "kernels/cpu/column_sums.h"
#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/residual_norm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/dropout-inl.h"
#include "kernels/cpu/layer_norm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

HWY_INLINE void add_to_stream(const ResidualNorm& op, int64_t row) {
  const int64_t width = op.stream.value.cols;
  const float* input = op.input.value.row<float>(row);
  float* stream = op.stream.value.row<float>(row);
  if (op.input_bias.present()) {
    add_rows(input, op.input_bias.master.as<float>(), stream, width);
  } else if (stream != input) {
    std::copy_n(input, width, stream);
  }
  if (op.dropout.active()) drop_channels(op.dropout, op.row_keys.as<uint64_t>()[row], stream, width);
  add_rows(stream, op.residual.row<float>(row), stream, width);
}

void residual_norm_row(const ResidualNorm& op, int64_t row) {
  const float* stream = op.stream.value.row<float>(row);
  RowStatistics& saved = op.statistics.as<RowStatistics>()[row];
  if (op.input.value.present()) {
    add_to_stream(op, row);
    saved = statistics_of(stream, op.stream.value.cols, op.epsilon);
  }
  const auto normalized = [stream, statistics = saved](auto d, int64_t i)
                              HWY_ATTR { return statistics.normalized(d, stream + i); };
  scale_and_shift(op.gain, op.bias, normalized, op.output.value.row<float>(row));
}

// `sums` has runs of H values: for the gain, the norm's bias and the input's bias, and two more as working space.
void residual_norm_rows_backward(const ResidualNorm& op, int64_t first, int64_t end, float* sums) {
  const int64_t width = op.stream.value.cols;
  float* input_bias_sums = sums + 2 * width;
  float* normalized = sums + 3 * width;
  float* through_norm = sums + 4 * width;
  for (int64_t row = first; row < end; ++row) {
    const float* stream = op.stream.value.row<float>(row);
    const RowStatistics statistics = op.statistics.as<RowStatistics>()[row];
    for_each_vector(width, [&](auto d, int64_t i)
                               HWY_ATTR { hn::StoreU(statistics.normalized(d, stream + i), d, normalized + i); });
    float* stream_grad = op.stream.grad.row<float>(row);
    const bool adds = op.stream_grad == Write::accumulate;
    normalize_backward(op.gain, normalized, statistics.inverse_std, op.output.grad.row<float>(row),
                       adds ? through_norm : stream_grad, sums);
    if (adds) add_rows(stream_grad, through_norm, stream_grad, width);
    float* input_grad = op.input.grad.row<float>(row);
    if (input_grad != stream_grad) std::copy_n(stream_grad, width, input_grad);
    if (op.dropout.active()) drop_channels(op.dropout, op.row_keys.as<uint64_t>()[row], input_grad, width);
    if (op.input_bias.grad.present()) add_rows(input_bias_sums, input_grad, input_bias_sums, width);
  }
}

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bert::cpu {

HWY_EXPORT(residual_norm_row);
HWY_EXPORT(residual_norm_rows_backward);

void forward(const ResidualNorm& op, const Context& context) {
#pragma omp parallel for num_threads(context.threads) schedule(static)
  for (int64_t row = 0; row < op.stream.value.rows; ++row) HWY_DYNAMIC_DISPATCH(residual_norm_row)(op, row);
}

void backward(const ResidualNorm& op, const Context& context) {
  ColumnSums::add(
      op.stream.value.rows, op.stream.value.cols,
      {op.gain.grad.as<float>(), op.bias.grad.as<float>(), op.input_bias.grad.as<float>(), nullptr, nullptr}, context,
      [&](int64_t first, int64_t end, float* sums) {
        HWY_DYNAMIC_DISPATCH(residual_norm_rows_backward)(op, first, end, sums);
      });
}

}  // namespace bert::cpu
#endif
