// LayerNorm and dropout of one row, for the embeddings and add_norm. A block holds the row, 8 channels to a thread, and
// goes from row to row with the gain and the gradients' sums in registers.
#pragma once

#include "kernels/cuda/column_sums.cuh"

namespace bert::cuda {

constexpr int kMaxRowThreads = kMaxHidden / kGroup;
constexpr int64_t kRowsPerBlock = 4;
constexpr int64_t kRowsPerBackwardBlock = 16;

inline int row_threads(int64_t width) { return static_cast<int>(round_up(ceil_div(width, kGroup), 32)); }

BERT_DEVICE int row_column() { return static_cast<int>(threadIdx.x) * kGroup; }

BERT_DEVICE void drop_channels(const Dropout& dropout, const Tensor& row_keys, int64_t row, Floats<>& values) {
  if (!dropout.active()) return;
  const uint64_t stream = dropout.row_stream(row_keys.as<uint64_t>()[row]);
  unrolled<kGroup / 4>([&](int call) {
    const RandomWords words = channel_draws(stream, row_column() / 4 + call);
    unrolled<4>([&](int i) {
      values[4 * call + i] *= dropout.keeps(i < 2 ? words.first : words.second, i % 2) ? dropout.scale : 0.0F;
    });
  });
}

template <class T>
class RowNorm {
 public:
  BERT_DEVICE explicit RowNorm(const LayerNorm& norm)
      : norm_(norm),
        available_(static_cast<int>(norm.normalized.cols) - row_column()),
        share_(1.0F / static_cast<float>(norm.normalized.cols)),
        gain_(load_group<float>(norm.gain.master, 0, row_column())) {}

  // Channels past the row's end must be 0.
  BERT_DEVICE Floats<> forward(int64_t row, Floats<> x, const Floats<>& bias) {
    float sum = 0;
    unrolled<kGroup>([&](int i) { sum += x[i]; });
    const float mean = reduce_(sum, Sum()) * share_;
    float squares = 0;
    unrolled<kGroup>([&](int i) {
      x[i] = i < available_ ? x[i] - mean : 0.0F;
      squares += x[i] * x[i];
    });
    const float inverse_std = rsqrtf(reduce_(squares, Sum()) * share_ + norm_.epsilon);
    if (threadIdx.x == 0) norm_.inverse_std.template as<float>()[row] = inverse_std;
    unrolled<kGroup>([&](int i) { x[i] *= inverse_std; });
    store_group<T>(norm_.normalized, row, row_column(), x);
    unrolled<kGroup>([&](int i) { x[i] = x[i] * gain_[i] + bias[i]; });
    return x;
  }

  BERT_DEVICE Floats<> backward(int64_t row, Floats<> grad) {
    const Floats<> x = load_group<T>(norm_.normalized, row, row_column());
    const float inverse_std = norm_.inverse_std.template as<float>()[row];
    bias_sums_ += grad;
    float sum = 0;
    float along_x = 0;
    unrolled<kGroup>([&](int i) {
      gain_sums_[i] += grad[i] * x[i];
      grad[i] *= gain_[i];
      sum += grad[i];
      along_x += grad[i] * x[i];
    });
    const float mean = reduce_(sum, Sum()) * share_;
    const float slope = reduce_(along_x, Sum()) * share_;
    unrolled<kGroup>([&](int i) { grad[i] = (grad[i] - mean - slope * x[i]) * inverse_std; });
    return grad;
  }

  // The gain's gradient is target 0 and the bias's target 1.
  BERT_DEVICE void write_sums(const ColumnSums& sums) const {
    sums.write(blockIdx.x, 0, row_column(), gain_sums_);
    sums.write(blockIdx.x, 1, row_column(), bias_sums_);
  }

 private:
  const LayerNorm& norm_;
  int available_;
  float share_;
  Floats<> gain_, gain_sums_, bias_sums_;
  BlockReducer<float> reduce_;
};

}  // namespace bert::cuda
