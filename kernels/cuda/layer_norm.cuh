// LayerNorm and dropout of one row, for Embed, AddNorm and ResidualNorm. A block holds the whole row in registers, 8
// channels to a thread, so the row is read only once. The block goes from row to row, and keeps the gain and the sums
// for the parameters' gradients in registers too.
#pragma once

#include "kernels/cuda/column_sums.cuh"
#include "kernels/cuda/draws.cuh"

namespace bert::cuda {

constexpr int kMaxRowThreads = kMaxHidden / kGroup;
constexpr int64_t kRowsPerBlock = 8;

inline int row_threads(int64_t width) { return static_cast<int>(round_up(ceil_div(width, kGroup), 32)); }

// Plans a backward kernel's sums, with no more parts than can run at once. At these kernels' launch bounds, a
// multiprocessor has registers for at least kMaxRowThreads threads.
inline ColumnSums row_sums(const Tensor& rows, int targets, const Context& context) {
  const int64_t resident = ColumnSums::kMultiprocessors * (kMaxRowThreads / row_threads(rows.cols));
  return {rows.rows, resident, rows.cols, targets, context};
}

BERT_DEVICE int row_column() { return static_cast<int>(threadIdx.x) * kGroup; }

// Loads a row of an fp32 table in the paired form, which swap_halves() turns into this thread's channels.
BERT_DEVICE Floats<> load_paired_row(const Parameter& table, int64_t row) {
  return load_paired(table.master.row<float>(row) + row_column(), table.master.cols - row_column());
}

BERT_DEVICE Floats<> load_channels(const Parameter& vector) { return swap_halves(load_paired_row(vector, 0)); }

BERT_DEVICE Floats<> load_bias(const Parameter& bias) { return bias.present() ? load_channels(bias) : Floats<>(); }

BERT_DEVICE uint64_t fetch_key(const Dropout& dropout, const Tensor& row_keys, int64_t row) {
  return dropout.active() ? row_keys.as<uint64_t>()[row] : 0;
}

BERT_DEVICE void drop_channels(const Dropout& dropout, uint64_t row_key, Floats<>& values) {
  drop_group(dropout, row_key, row_column(), values);
}

// All that backward reads of one row.
template <class T>
struct SavedRow {
  // For Embed or AddNorm.
  template <class Op>
  static BERT_DEVICE SavedRow fetch(const Op& op, int64_t row) {
    return {fetch_group<T>(op.output.grad, row, row_column()), fetch_group<T>(op.norm.normalized, row, row_column()),
            fetch_key(op.dropout, op.row_keys, row), op.norm.inverse_std.template as<float>()[row]};
  }

  Fetched<T> grad, normalized;
  uint64_t key;
  float inverse_std;
};

// One thread's share of LayerNorm. All threads of the block must make each call together.
template <class T>
class RowNorm {
 public:
  BERT_DEVICE explicit RowNorm(const Parameter& gain)
      : available_(static_cast<int>(gain.master.cols) - row_column()),
        share_(1.0F / static_cast<float>(gain.master.cols)),
        gain_(load_channels(gain)) {}

  // Returns the row's mean and the inverse of its deviation. Channels past the row's end must be 0.
  BERT_DEVICE float2 measure(const Floats<>& x, float epsilon) {
    float sum = 0;
    unrolled<kGroup>([&](int i) { sum += x[i]; });
    // Never fused with the subtractions, so that the saved mean gives the same bits again.
    const float mean = __fmul_rn(reduce_(sum, Sum()), share_);
    float squares = 0;
    unrolled<kGroup>([&](int i) {
      const float centred = i < available_ ? x[i] - mean : 0.0F;
      squares += centred * centred;
    });
    return make_float2(mean, rsqrtf(reduce_(squares, Sum()) * share_ + epsilon));
  }

  BERT_DEVICE Floats<> normalized(Floats<> x, float2 statistics) const {
    unrolled<kGroup>([&](int i) { x[i] = (i < available_ ? x[i] - statistics.x : 0.0F) * statistics.y; });
    return x;
  }

  BERT_DEVICE Floats<> scaled(Floats<> x, const Floats<>& bias) const {
    unrolled<kGroup>([&](int i) { x[i] = x[i] * gain_[i] + bias[i]; });
    return x;
  }

  // All three steps, which also save what backward needs.
  BERT_DEVICE Floats<> forward(const LayerNorm& norm, int64_t row, Floats<> x, const Floats<>& bias) {
    const float2 statistics = measure(x, norm.epsilon);
    if (threadIdx.x == 0) norm.inverse_std.template as<float>()[row] = statistics.y;
    x = normalized(x, statistics);
    store_group<T>(norm.normalized, row, row_column(), x);
    return scaled(x, bias);
  }

  BERT_DEVICE Floats<> backward(const SavedRow<T>& saved, const Floats<>& grad) {
    return backward(saved.normalized.widen(), saved.inverse_std, grad);
  }

  // Returns the gradient of the row's input, and adds to the sums for the gain and the bias. `x` is normalized.
  BERT_DEVICE Floats<> backward(const Floats<>& x, float inverse_std, Floats<> grad) {
    bias_sums_ += grad;
    float sum = 0;
    float along_x = 0;
    unrolled<kGroup>([&](int i) {
      gain_sums_[i] += grad[i] * x[i];
      grad[i] *= gain_[i];
      sum += grad[i];
      along_x += grad[i] * x[i];
    });
    const float2 totals = reduce_pair_(make_float2(sum, along_x), Sum());
    const float mean = totals.x * share_;
    const float slope = totals.y * share_;
    unrolled<kGroup>([&](int i) { grad[i] = (grad[i] - mean - slope * x[i]) * inverse_std; });
    return grad;
  }

  // The gain's gradient is target 0 and the bias's target 1, if there is one.
  BERT_DEVICE void write_sums(const ColumnSums& sums) const {
    sums.write(blockIdx.x, 0, row_column(), gain_sums_);
    if (sums.targets > 1) sums.write(blockIdx.x, 1, row_column(), bias_sums_);
  }

 private:
  int available_;
  float share_;
  Floats<> gain_, gain_sums_, bias_sums_;
  BlockReducer<float> reduce_;
  BlockReducer<float2> reduce_pair_;
};

}  // namespace bert::cuda
