// The small ops of the fine-tuning heads, on the CPU. They touch only a few values for each sequence or token, so they
// are plain loops.
#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "core/float16.h"
#include "kernels/cpu/parallel.h"

namespace bert::cpu {
namespace {

constexpr int64_t kMeanPiece = 32;  // channels: a cache line of bf16

float value_at(const Tensor& tensor, int64_t row, int64_t column) {
  return tensor.dtype == DType::bf16 ? from_bfloat16(tensor.row<Bf16>(row)[column]) : tensor.row<float>(row)[column];
}

void set_value(const Tensor& tensor, int64_t row, int64_t column, float value) {
  if (tensor.dtype == DType::bf16) {
    tensor.row<Bf16>(row)[column] = to_bfloat16(value);
  } else {
    tensor.row<float>(row)[column] = value;
  }
}

// Calls body(sequence, first row, end row, first channel, end channel). There may be fewer sequences than threads.
template <class Body>
void for_each_piece(const MeanRows& op, const Context& context, const Body& body) {
  const int32_t* offsets = op.offsets.as<int32_t>();
  const int64_t width = op.input.value.cols;
  const int64_t pieces = ceil_div(width, kMeanPiece);
  for_each_task("mean of rows", (op.offsets.rows - 1) * pieces, context, [&](int64_t task, int /*thread*/) {
    const int64_t sequence = task / pieces;
    const int64_t channel = task % pieces * kMeanPiece;
    body(sequence, offsets[sequence], offsets[sequence + 1], channel, std::min(channel + kMeanPiece, width));
  });
}

// Side 0 is the start and side 1 the end.
double span_cross_entropy(const SpanLoss& op, int32_t first, int32_t end, int side) {
  const auto score = [&](int32_t row) { return double{value_at(op.scores.value, row, side)}; };
  double top = score(first);
  for (int32_t row = first; row < end; ++row) top = std::max(top, score(row));
  double sum = 0;
  for (int32_t row = first; row < end; ++row) sum += std::exp(score(row) - top);
  double loss = top + std::log(sum);
  for (int32_t row = first; row < end; ++row) {
    const int chosen = op.labels.as<int32_t>()[row] >> side & 1;
    loss -= chosen * score(row);
    set_value(op.scores.grad, row, side,
              static_cast<float>((std::exp(score(row) - top) / sum - chosen) * op.gradient_scale / 2));
  }
  return loss;
}

}  // namespace

void forward(const MeanRows& op, const Context& context) {
  zero(op.output.value, context);
  for_each_piece(op, context, [&](int64_t sequence, int32_t first, int32_t end, int64_t from, int64_t to) {
    const float share = 1.0F / static_cast<float>(end - first);
    float means[kMeanPiece] = {};
    for (int32_t row = first; row < end; ++row) {
      for (int64_t i = from; i < to; ++i) means[i - from] += value_at(op.input.value, row, i) * share;
    }
    for (int64_t i = from; i < to; ++i) set_value(op.output.value, sequence, i, means[i - from]);
  });
}

void backward(const MeanRows& op, const Context& context) {
  const int64_t real_rows = op.offsets.as<int32_t>()[op.offsets.rows - 1];
  zero(op.input.grad.row_range(real_rows, op.input.grad.rows - real_rows), context);
  for_each_piece(op, context, [&](int64_t sequence, int32_t first, int32_t end, int64_t from, int64_t to) {
    const float share = 1.0F / static_cast<float>(end - first);
    for (int32_t row = first; row < end; ++row) {
      for (int64_t i = from; i < to; ++i)
        set_value(op.input.grad, row, i, value_at(op.output.grad, sequence, i) * share);
    }
  });
}

void forward(const SpanLoss& op, const Context& context) {
  zero(op.scores.grad, context);
  const int32_t* offsets = op.offsets.as<int32_t>();
  const int64_t sequences = op.offsets.rows - 1;
  std::vector<double> losses(2 * sequences);
  for_each_task("span loss", sequences, context, [&](int64_t sequence, int /*thread*/) {
    for (const int side : {0, 1}) {
      losses[2 * sequence + side] = span_cross_entropy(op, offsets[sequence], offsets[sequence + 1], side) / 2;
    }
  });
  for (const double loss : losses) *op.total.as<double>() += loss;
}

void forward(const SquaredError& op, const Context& /*context*/) {
  for (int64_t row = 0; row < op.targets.rows; ++row) {
    const float target = op.targets.as<float>()[row];
    const float error = std::isnan(target) ? 0 : value_at(op.scores.value, row, 0) - target;
    set_value(op.scores.grad, row, 0, 2 * error * op.gradient_scale);
    *op.total.as<double>() += double{error} * error;
  }
}

void forward(const SigmoidLoss& op, const Context& context) {
  const auto share = 1 / static_cast<double>(op.targets.cols);
  std::vector<std::array<double, 2>> totals(op.targets.rows);
  zero(op.scores.grad, context);
  for_each_task("sigmoid loss", op.targets.rows, context, [&](int64_t row, int /*thread*/) {
    const float* targets = op.targets.row<float>(row);
    if (std::isnan(targets[0])) return;
    double loss = 0;
    bool is_right = true;
    for (int64_t label = 0; label < op.targets.cols; ++label) {
      const double score = value_at(op.scores.value, row, label);
      loss += std::max(score, 0.0) - score * targets[label] + std::log1p(std::exp(-std::abs(score)));
      is_right &= (score > 0) == (targets[label] > 0);
      const double error = 1 / (1 + std::exp(-score)) - targets[label];
      set_value(op.scores.grad, row, label, static_cast<float>(error * share * op.gradient_scale));
    }
    totals[row] = {loss * share, is_right ? 1.0 : 0.0};
  });
  for (const auto& [loss, right] : totals) {
    op.totals.as<double>()[0] += loss;
    op.totals.as<double>()[1] += right;
  }
}

}  // namespace bert::cpu
