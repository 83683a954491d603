// The small ops of the fine-tuning heads, on a GPU. They touch only a few values for each sequence or token, so they
// move them one by one.
#include <cfloat>

#include "kernels/cuda/common.cuh"

namespace bert::cuda {
namespace {

constexpr int kThreads = 128;

// Grid: sequences along x, and the span's start and end along y. Block: 128 threads. A thread owns every 128th token.
// `losses` [B, 2] gets this side's half of the sequence's loss.
template <class T>
__global__ void span_cross_entropy(SpanLoss op, float* losses) {
  const int side = static_cast<int>(blockIdx.y);
  const int first = op.offsets.as<int32_t>()[blockIdx.x] + static_cast<int>(threadIdx.x);
  const int end = op.offsets.as<int32_t>()[blockIdx.x + 1];
  const auto score = [&](int row) { return static_cast<float>(op.scores.value.row<T>(row)[side]); };
  BlockReducer<float> reduce;
  float top = -FLT_MAX;
  for (int row = first; row < end; row += kThreads) top = fmaxf(top, score(row));
  top = reduce(top, Max());
  float sum = 0;
  for (int row = first; row < end; row += kThreads) sum += __expf(score(row) - top);
  sum = reduce(sum, Sum());
  for (int row = first; row < end; row += kThreads) {
    const int chosen = op.labels.as<int32_t>()[row] >> side & 1;
    const float grad = __expf(score(row) - top) / sum - static_cast<float>(chosen);
    op.scores.grad.row<T>(row)[side] = static_cast<T>(grad * op.gradient_scale / 2);
    if (chosen != 0) losses[2 * blockIdx.x + side] = (logf(sum) + (top - score(row))) / 2;
  }
}

// Grid: a block for every 128 rows. Block: 128 threads. A thread owns one row.
template <class T>
__global__ void squared_error(SquaredError op, float* losses) {
  const int64_t row = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (row >= op.targets.rows) return;
  const float target = op.targets.as<float>()[row];
  const float error = isnan(target) ? 0 : static_cast<float>(op.scores.value.as<T>()[row]) - target;
  op.scores.grad.as<T>()[row] = static_cast<T>(2 * error * op.gradient_scale);
  losses[row] = error * error;
}

// Grid: a block for each row. Block: 128 threads. A thread owns every 128th label.
// `results` [2, N] gets the rows' losses, and then a 1 for each row that is right in every label.
template <class T>
__global__ void sigmoid_cross_entropy(SigmoidLoss op, float* results) {
  const int64_t row = blockIdx.x;
  const float* targets = op.targets.row<float>(row);
  const bool counts = !isnan(targets[0]);
  const float share = 1 / static_cast<float>(op.targets.cols);
  float loss = 0;
  float wrong = 0;
  for (int64_t label = threadIdx.x; label < op.targets.cols; label += kThreads) {
    // The score, with the sign that makes it positive where it is on the wrong side. So a sure answer's small error
    // is never the difference of two large numbers.
    const float sign = targets[label] > 0 ? -1.0F : 1.0F;
    const auto score = static_cast<float>(op.scores.value.row<T>(row)[label]);
    const float miss = sign * score;
    const float tail = expf(-fabsf(miss));
    loss += fmaxf(miss, 0) + log1pf(tail);
    wrong += (score > 0) == (targets[label] > 0) ? 0.0F : 1.0F;
    const float error = sign * (miss > 0 ? 1 : tail) / (1 + tail);
    op.scores.grad.row<T>(row)[label] = static_cast<T>(counts ? error * share * op.gradient_scale : 0.0F);
  }
  BlockReducer<float> reduce;
  loss = reduce(loss, Sum());
  wrong = reduce(wrong, Sum());
  if (threadIdx.x != 0) return;
  results[row] = counts ? loss * share : 0;
  results[op.targets.rows + row] = counts && wrong == 0 ? 1 : 0;
}

// Grid: one block, so that the sum has a fixed order. Block: 128 threads. A thread owns every 128th loss.
__global__ void add_losses(const float* losses, int64_t count, double* total) {
  double sum = 0;
  for (int64_t i = threadIdx.x; i < count; i += kThreads) sum += losses[i];
  sum = BlockReducer<double>()(sum, Sum());
  if (threadIdx.x == 0) *total += sum;
}

}  // namespace

void forward(const SpanLoss& op, const Context& context) {
  const int64_t sequences = op.offsets.rows - 1;
  auto* losses = static_cast<float*>(context.take(2 * sequences * int64_t{sizeof(float)}));
  zero(op.scores.grad, context);
  dispatch(op.scores.value.dtype, [&](auto tag) {
    launch(span_cross_entropy<typename decltype(tag)::type>, {sequences, 2, kThreads}, context, op, losses);
  });
  launch(add_losses, {1, kThreads}, context, losses, 2 * sequences, op.total.as<double>());
}

void forward(const SquaredError& op, const Context& context) {
  const int64_t rows = op.targets.rows;
  auto* losses = static_cast<float*>(context.take(rows * int64_t{sizeof(float)}));
  dispatch(op.scores.value.dtype, [&](auto tag) {
    launch(squared_error<typename decltype(tag)::type>, {ceil_div(rows, kThreads), kThreads}, context, op, losses);
  });
  launch(add_losses, {1, kThreads}, context, losses, rows, op.total.as<double>());
}

void forward(const SigmoidLoss& op, const Context& context) {
  const int64_t rows = op.targets.rows;
  auto* results = static_cast<float*>(context.take(2 * rows * int64_t{sizeof(float)}));
  dispatch(op.scores.value.dtype, [&](auto tag) {
    launch(sigmoid_cross_entropy<typename decltype(tag)::type>, {rows, kThreads}, context, op, results);
  });
  launch(add_losses, {1, kThreads}, context, results, rows, op.totals.as<double>());
  launch(add_losses, {1, kThreads}, context, results + rows, rows, op.totals.as<double>() + 1);
}

}  // namespace bert::cuda
