// ResidualNorm on a GPU: bias, dropout, the residual and LayerNorm, fused into one sweep over memory. Forward reads two
// tensors and writes two. Backward reads three and writes one, or two with dropout. It normalizes the stream again, so
// the normalized values are never stored.
#include "kernels/cuda/layer_norm.cuh"

namespace bert::cuda {
namespace {

// All that forward reads of one row: this thread's channels, and the row's key for dropout.
template <class T>
struct StreamAddends {
  Fetched<T> input, residual;
  uint64_t key;
};

// All that normalize_stream() reads of one row.
template <class T>
struct MeasuredStream {
  Fetched<T> stream;
  float2 statistics;
};

// All that backward reads of one row.
template <class T>
struct SavedStream {
  Fetched<T> output_grad, stream, stream_grad;
  uint64_t key;
  float2 statistics;
};

// Grid: a block for every 8 rows. Block b takes rows b, b + gridDim.x and so on, one at a time. Block: enough whole
// warps to span a row. A thread owns the same 8 channels of each of its block's rows.
template <class T>
__global__ __launch_bounds__(kMaxRowThreads) void residual_norm(ResidualNorm op) {
  const int column = row_column();
  RowNorm<T> norm(op.gain);
  const Floats<> norm_bias = load_bias(op.bias);
  const Floats<> input_bias = load_bias(op.input_bias);
  const auto fetch_row = [&](int row) {
    return StreamAddends<T>{fetch_group<T>(op.input.value, row, column), fetch_group<T>(op.residual, row, column),
                            fetch_key(op.dropout, op.row_keys, row)};
  };
  const auto normalize = [&](int row, const StreamAddends<T>& addends) {
    Floats<> x = addends.input.widen();
    x += input_bias;
    drop_channels(op.dropout, addends.key, x);
    x += addends.residual.widen();
    // Backward sees the stream as it was stored, so the norm must be of that.
    unrolled<kGroup>([&](int i) { x[i] = static_cast<float>(static_cast<T>(x[i])); });
    store_group<T>(op.stream.value, row, column, x);
    const float2 statistics = norm.measure(x, op.epsilon);
    if (threadIdx.x == 0) op.statistics.as<float2>()[row] = statistics;
    store_group<T>(op.output.value, row, column, norm.scaled(norm.normalized(x, statistics), norm_bias));
  };
  for_each_fetched<kFetchesAhead<T, 2>>(blockIdx.x, op.stream.value.rows, gridDim.x, fetch_row, normalize);
}

// Finds the output from the saved stream. Grid and block: as in residual_norm().
template <class T>
__global__ __launch_bounds__(kMaxRowThreads) void normalize_stream(ResidualNorm op) {
  const int column = row_column();
  const RowNorm<T> norm(op.gain);
  const Floats<> norm_bias = load_bias(op.bias);
  const auto fetch_row = [&](int row) {
    return MeasuredStream<T>{fetch_group<T>(op.stream.value, row, column), op.statistics.as<float2>()[row]};
  };
  const auto normalize = [&](int row, const MeasuredStream<T>& saved) {
    const Floats<> x = norm.normalized(saved.stream.widen(), saved.statistics);
    store_group<T>(op.output.value, row, column, norm.scaled(x, norm_bias));
  };
  for_each_fetched<kFetchesAhead<T, 1>>(blockIdx.x, op.stream.value.rows, gridDim.x, fetch_row, normalize);
}

// Grid: a block for each part of `sums`, which takes every gridDim.x-th row. Block: as in forward, a thread owns 8
// channels. It sums their gradients of the gain and both biases in registers, and writes those sums once, at the end.
template <class T>
__global__ __launch_bounds__(kMaxRowThreads) void residual_norm_backward(ResidualNorm op, ColumnSums sums) {
  const int column = row_column();
  RowNorm<T> norm(op.gain);
  Floats<> input_bias_sums;
  const auto fetch_row = [&](int row) {
    return SavedStream<T>{
        fetch_group<T>(op.output.grad, row, column), fetch_group<T>(op.stream.value, row, column),
        op.stream_grad == Write::accumulate ? fetch_group<T>(op.stream.grad, row, column) : Fetched<T>(),
        fetch_key(op.dropout, op.row_keys, row), op.statistics.as<float2>()[row]};
  };
  const auto differentiate = [&](int row, const SavedStream<T>& saved) {
    Floats<> grad = norm.backward(norm.normalized(saved.stream.widen(), saved.statistics), saved.statistics.y,
                                  saved.output_grad.widen());
    grad += saved.stream_grad.widen();
    store_group<T>(op.stream.grad, row, column, grad);
    drop_channels(op.dropout, saved.key, grad);
    if (op.input.grad.data != op.stream.grad.data) store_group<T>(op.input.grad, row, column, grad);
    input_bias_sums += grad;
  };
  for_each_fetched<kFetchesAhead<T, 2>>(blockIdx.x, op.stream.value.rows, gridDim.x, fetch_row, differentiate);
  norm.write_sums(sums);
  if (sums.targets > 2) sums.write(blockIdx.x, 2, column, input_bias_sums);
}

}  // namespace

void forward(const ResidualNorm& op, const Context& context) {
  const Tensor& stream = op.stream.value;
  dispatch(stream.dtype, [&](auto tag) {
    using T = typename decltype(tag)::type;
    launch(op.input.value.present() ? residual_norm<T> : normalize_stream<T>,
           {ceil_div(stream.rows, kRowsPerBlock), row_threads(stream.cols)}, context, op);
  });
}

void backward(const ResidualNorm& op, const Context& context) {
  const Tensor& stream = op.stream.value;
  // Without biases, only the gain's partial sums are written and read.
  const int targets = op.input_bias.grad.present() ? 3 : op.bias.grad.present() ? 2 : 1;
  const ColumnSums sums = row_sums(stream, targets, context);
  dispatch(stream.dtype, [&](auto tag) {
    launch(residual_norm_backward<typename decltype(tag)::type>, {sums.parts, row_threads(stream.cols)}, context, op,
           sums);
  });
  sums.add_to(context, op.gain.grad.as<float>(), op.bias.grad.as<float>(), op.input_bias.grad.as<float>());
}

}  // namespace bert::cuda
