// The small ops of the fine-tuning heads, on the CPU. They touch only a few values for each sequence or token, so they
// are plain loops.
#include <algorithm>
#include <cmath>

#include "kernels/cpu/kernels.h"

namespace bert::cpu {
namespace {

// Side 0 is the start and side 1 the end.
double span_cross_entropy(const SpanLoss& op, int32_t first, int32_t end, int side) {
  const auto score = [&](int32_t row) { return double{op.scores.value.row<float>(row)[side]}; };
  double top = score(first);
  for (int32_t row = first; row < end; ++row) top = std::max(top, score(row));
  double sum = 0;
  for (int32_t row = first; row < end; ++row) sum += std::exp(score(row) - top);
  double loss = top + std::log(sum);
  for (int32_t row = first; row < end; ++row) {
    const int chosen = op.labels.as<int32_t>()[row] >> side & 1;
    loss -= chosen * score(row);
    op.scores.grad.row<float>(row)[side] =
        static_cast<float>((std::exp(score(row) - top) / sum - chosen) * op.gradient_scale / 2);
  }
  return loss;
}

}  // namespace

void forward(const MeanRows& op, const Context& context) {
  zero(op.output.value, context);
  const int32_t* offsets = op.offsets.as<int32_t>();
#pragma omp parallel for num_threads(context.threads) schedule(dynamic)
  for (int64_t sequence = 0; sequence < op.offsets.rows - 1; ++sequence) {
    float* mean = op.output.value.row<float>(sequence);
    const float share = 1.0F / static_cast<float>(offsets[sequence + 1] - offsets[sequence]);
    for (int32_t row = offsets[sequence]; row < offsets[sequence + 1]; ++row) {
      const float* input = op.input.value.row<float>(row);
      for (int64_t channel = 0; channel < op.input.value.cols; ++channel) mean[channel] += input[channel] * share;
    }
  }
}

void backward(const MeanRows& op, const Context& context) {
  const int32_t* offsets = op.offsets.as<int32_t>();
  const int64_t real_rows = offsets[op.offsets.rows - 1];
  zero(op.input.grad.row_range(real_rows, op.input.grad.rows - real_rows), context);
#pragma omp parallel for num_threads(context.threads) schedule(dynamic)
  for (int64_t sequence = 0; sequence < op.offsets.rows - 1; ++sequence) {
    const float* mean_grad = op.output.grad.row<float>(sequence);
    const float share = 1.0F / static_cast<float>(offsets[sequence + 1] - offsets[sequence]);
    for (int32_t row = offsets[sequence]; row < offsets[sequence + 1]; ++row) {
      std::transform(mean_grad, mean_grad + op.input.grad.cols, op.input.grad.row<float>(row),
                     [share](float grad) { return grad * share; });
    }
  }
}

void forward(const SpanLoss& op, const Context& context) {
  zero(op.scores.grad, context);
  const int32_t* offsets = op.offsets.as<int32_t>();
  for (int64_t sequence = 0; sequence + 1 < op.offsets.rows; ++sequence) {
    for (const int side : {0, 1}) {
      *op.total.as<double>() += span_cross_entropy(op, offsets[sequence], offsets[sequence + 1], side) / 2;
    }
  }
}

void forward(const SquaredError& op, const Context& /*context*/) {
  for (int64_t row = 0; row < op.targets.rows; ++row) {
    const float target = op.targets.as<float>()[row];
    const float error = std::isnan(target) ? 0 : op.scores.value.as<float>()[row] - target;
    op.scores.grad.as<float>()[row] = 2 * error * op.gradient_scale;
    *op.total.as<double>() += double{error} * error;
  }
}

}  // namespace bert::cpu
