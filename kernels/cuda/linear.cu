// Linear on a GPU. cuBLASLt finds the product and adds the bias, and a kernel of ours applies the activation. In
// backward, one sweep applies the activation's slope and sums the bias's gradient. Where a tactic says so, the library
// applies GELU and its slope in place of our kernels.
#include "kernels/cuda/activation.cuh"
#include "kernels/cuda/column_sums.cuh"
#include "kernels/cuda/matmul.h"

namespace bert::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kActivatedPerBlock = 2 * kThreads * kGroup;

// This runs only if the library refuses to add the bias. Grid: rows along x, and strips of 1024 columns along y. Block:
// 128 threads. A thread owns 8 columns of one row.
template <class T>
__global__ void add_bias(Tensor product, Tensor bias) {
  const int64_t column = (int64_t{blockIdx.y} * kThreads + threadIdx.x) * kGroup;
  Floats<> x = load_group<T>(product, blockIdx.x, column);
  x += load_group<float>(bias, 0, column);
  store_group<T>(product, blockIdx.x, column, x);
}

// Grid: a block for every 2048 values, whatever their rows. Block: 128 threads. A thread owns two groups of 8 values,
// and loads both before it works on either.
template <class T>
__global__ void activate(Activation kind, Tensor input, Tensor output) {
  const int64_t first = int64_t{blockIdx.x} * kActivatedPerBlock + threadIdx.x * kGroup;
  const int64_t available = input.size() - first;
  const auto fetch_at = [&](int offset) { return fetch(input.as<T>() + first + offset, available - offset); };
  for_each_fetched<2>(0, kActivatedPerBlock, kThreads * kGroup, fetch_at, [&](int offset, const Fetched<T>& x) {
    Floats<> result;
    for_each_activated(kind, x.widen(), [&](int i, Activated activated) { result[i] = activated.value; });
    store(output.as<T>() + first + offset, result, available - offset);
  });
}

// Multiplies `grads` by the activation's slope, in place, and sums the result's columns for the bias. Grid: strips of
// 1024 columns along x, and parts of the rows along y. Block: 128 threads. A thread owns 8 columns of every
// gridDim.y-th row.
template <class T>
__global__ void activate_backward(Activation kind, Tensor input, Tensor grads, ColumnSums sums) {
  const int column = Strips::column();
  Floats<> bias_sums;
  const auto fetch_row = [&](int row) {
    return FetchedPair<T>{fetch_group<T>(grads, row, column), fetch_group<T>(input, row, column)};
  };
  for_each_fetched<kFetchesAhead<T, 2>>(blockIdx.y, grads.rows, gridDim.y, fetch_row, [&](int row, const auto& pair) {
    Floats<> grad = pair.first.widen();
    for_each_activated(kind, pair.second.widen(), [&](int i, Activated activated) { grad[i] *= activated.slope; });
    store_group<T>(grads, row, column, grad);
    bias_sums += grad;
  });
  sums.write(blockIdx.y, 0, column, bias_sums);
}

// The product and the bias, without the activation.
void project(const Linear& op, const Context& context) {
  if (context.matmul->run(Product::of(ProductKind::output, op), context)) return;
  const Tensor& product = op.activation == Activation::none ? op.output.value : op.pre_activation;
  dispatch(product.dtype, [&](auto tag) {
    launch(add_bias<typename decltype(tag)::type>, {product.rows, ceil_div(product.cols, kThreads * kGroup), kThreads},
           context, product, op.bias.master);
  });
}

bool library_has(Activation activation) {
  switch (activation) {
    case Activation::gelu_tanh:
      return true;
    case Activation::none:
    case Activation::gelu_erf:
    case Activation::tanh:
    case Activation::relu:
      return false;
  }
  __builtin_unreachable();
}

// Lets the library fuse the activation with the product. Returns false, with nothing done, if no tactic says so.
bool try_epilogue(Activation activation, ProductKind kind, const Linear& op, const Context& context) {
  return library_has(activation) && context.matmul->try_fused(Product::of(kind, op), context);
}

// Finds the input's gradient. If this op has taken over the tail of the layer before, it runs that tail's backward too.
void find_input_grad(const Linear& op, const Context& context) {
  LinearTail rest = op.input_tail;
  if (try_epilogue(rest.activation, ProductKind::input_grad_with_gelu, op, context)) {
    rest.activation = Activation::none;
  } else {
    multiply(ProductKind::input_grad, op, context);
  }
  backward(rest, op.input.grad, context);
}

}  // namespace

void multiply(ProductKind kind, const Linear& op, const Context& context) {
  switch (kind) {
    case ProductKind::output:
      return project(op, context);
    case ProductKind::output_with_gelu:
      return forward(op, context);
    case ProductKind::input_grad_with_gelu:
      return find_input_grad(op, context);
    case ProductKind::input_grad:
    case ProductKind::weight_grad:
      context.matmul->run(Product::of(kind, op), context);
  }
}

void reactivate(const Linear& op, const Context& context) {
  const Tensor& output = op.output.value;
  dispatch(output.dtype, [&](auto tag) {
    launch(activate<typename decltype(tag)::type>, {ceil_div(output.size(), kActivatedPerBlock), kThreads}, context,
           op.activation, op.pre_activation, output);
  });
}

void forward(const Linear& op, const Context& context) {
  if (try_epilogue(op.activation, ProductKind::output_with_gelu, op, context)) return;
  project(op, context);
  if (op.activation != Activation::none) reactivate(op, context);
}

void backward(const LinearTail& tail, const Tensor& grad, const Context& context) {
  if (!tail.present()) return;
  if (tail.activation == Activation::none)
    return add_column_sums(grad, grad.cols, tail.bias_grad.as<float>(), {}, context);
  const ColumnSums sums(grad.rows, Strips::max_parts(grad.cols), grad.cols, 1, context);
  dispatch(grad.dtype, [&](auto tag) {
    launch(activate_backward<typename decltype(tag)::type>, Strips::grid(sums), context, tail.activation,
           tail.pre_activation, grad, sums);
  });
  if (tail.bias_grad.present()) sums.add_to(context, tail.bias_grad.as<float>());
}

void backward(const Linear& op, const Context& context) {
  if (!op.reader_has_tail) backward(op.tail(), op.output.grad, context);
  if (op.weight.grad.present()) multiply(ProductKind::weight_grad, op, context);
  find_input_grad(op, context);
}

}  // namespace bert::cuda
