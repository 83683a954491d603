// AddNorm on a GPU: bias, dropout, residual and LayerNorm, fused into one sweep over memory. The arithmetic is slight,
// so the traffic sets the speed. Forward and backward each read two tensors and write two.
#include "kernels/cuda/layer_norm.cuh"

namespace bert::cuda {
namespace {

// All that forward reads of one row: this thread's channels, and the row's key for dropout.
template <class T>
struct Addends {
  Fetched<T> input, residual;
  uint64_t key;
};

// Grid: a block for every 8 rows. Block b takes rows b, b + gridDim.x and so on, one at a time. Block: enough whole
// warps to span a row. A thread owns the same 8 channels of each of its block's rows.
template <class T>
__global__ __launch_bounds__(kMaxRowThreads) void add_norm(AddNorm op) {
  const int column = row_column();
  RowNorm<T> norm(op.norm.gain);
  const Floats<> norm_bias = load_bias(op.norm.bias);
  const Floats<> input_bias = load_bias(op.input_bias);
  const auto fetch_row = [&](int row) {
    return Addends<T>{fetch_group<T>(op.input.value, row, column),
                      op.residual.value.present() ? fetch_group<T>(op.residual.value, row, column) : Fetched<T>(),
                      fetch_key(op.dropout, op.row_keys, row)};
  };
  const auto normalize = [&](int row, const Addends<T>& addends) {
    Floats<> x = addends.input.widen();
    x += input_bias;
    drop_channels(op.dropout, addends.key, x);
    x += addends.residual.widen();
    store_group<T>(op.output.value, row, column, norm.forward(op.norm, row, x, norm_bias));
  };
  for_each_fetched<kFetchesAhead<T, 2>>(blockIdx.x, op.input.value.rows, gridDim.x, fetch_row, normalize);
}

// Grid: a block for each part of `sums`, which takes every gridDim.x-th row. Block: as in forward, a thread owns 8
// channels. It sums their gradients of the gain and both biases in registers, and writes those sums once, at the end.
template <class T>
__global__ __launch_bounds__(kMaxRowThreads) void add_norm_backward(AddNorm op, ColumnSums sums) {
  const int column = row_column();
  RowNorm<T> norm(op.norm.gain);
  Floats<> input_bias_sums;
  const auto fetch_row = [&](int row) { return SavedRow<T>::fetch(op, row); };
  const auto differentiate = [&](int row, const SavedRow<T>& saved) {
    Floats<> grad = norm.backward(saved, saved.grad.widen());
    if (op.residual.value.present()) store_group<T>(op.residual.grad, row, column, grad);
    drop_channels(op.dropout, saved.key, grad);
    store_group<T>(op.input.grad, row, column, grad);
    input_bias_sums += grad;
  };
  for_each_fetched<kFetchesAhead<T, 2>>(blockIdx.x, op.input.value.rows, gridDim.x, fetch_row, differentiate);
  norm.write_sums(sums);
  sums.write(blockIdx.x, 2, column, input_bias_sums);
}

}  // namespace

void forward(const AddNorm& op, const Context& context) {
  const Tensor& input = op.input.value;
  dispatch(input.dtype, [&](auto tag) {
    launch(add_norm<typename decltype(tag)::type>, {ceil_div(input.rows, kRowsPerBlock), row_threads(input.cols)},
           context, op);
  });
}

void backward(const AddNorm& op, const Context& context) {
  const Tensor& input = op.input.value;
  const ColumnSums sums = row_sums(input, 3, context);
  dispatch(input.dtype, [&](auto tag) {
    launch(add_norm_backward<typename decltype(tag)::type>, {sums.parts, row_threads(input.cols)}, context, op, sums);
  });
  sums.add_to(context, op.norm.gain.grad.as<float>(), op.norm.bias.grad.as<float>(), op.input_bias.grad.as<float>());
}

}  // namespace bert::cuda
