// Bias, dropout, residual and LayerNorm in one pass. Each way reads two tensors and writes two.
#include "kernels/cuda/layer_norm.cuh"

namespace bert::cuda {
namespace {

template <class T>
__global__ __launch_bounds__(kMaxRowThreads) void add_norm(AddNorm op) {
  const int column = row_column();
  RowNorm<T> norm(op.norm);
  const Floats<> norm_bias = load_group<float>(op.norm.bias.master, 0, column);
  const Floats<> input_bias = op.input_bias.present() ? load_group<float>(op.input_bias.master, 0, column) : Floats<>();
  for (int64_t row = blockIdx.x; row < op.input.value.rows; row += gridDim.x) {
    Floats<> x = load_group<T>(op.input.value, row, column);
    const Floats<> residual = op.residual.value.present() ? load_group<T>(op.residual.value, row, column) : Floats<>();
    x += input_bias;
    drop_channels(op.dropout, op.row_keys, row, x);
    x += residual;
    store_group<T>(op.output.value, row, column, norm.forward(row, x, norm_bias));
  }
}

template <class T>
__global__ __launch_bounds__(kMaxRowThreads) void add_norm_backward(AddNorm op, ColumnSums sums) {
  const int column = row_column();
  RowNorm<T> norm(op.norm);
  Floats<> input_bias_sums;
  for (int64_t row = blockIdx.x; row < op.input.value.rows; row += gridDim.x) {
    Floats<> grad = norm.backward(row, load_group<T>(op.output.grad, row, column));
    if (op.residual.value.present()) store_group<T>(op.residual.grad, row, column, grad);
    drop_channels(op.dropout, op.row_keys, row, grad);
    store_group<T>(op.input.grad, row, column, grad);
    input_bias_sums += grad;
  }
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
  const ColumnSums sums(input.rows, kRowsPerBackwardBlock, input.cols, 3, context);
  dispatch(input.dtype, [&](auto tag) {
    launch(add_norm_backward<typename decltype(tag)::type>, {sums.parts, row_threads(input.cols)}, context, op, sums);
  });
  sums.add_to(context, op.norm.gain.grad.as<float>(), op.norm.bias.grad.as<float>(), op.input_bias.grad.as<float>());
}

}  // namespace bert::cuda
