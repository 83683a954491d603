// Drop on a GPU. Forward and backward are the same sweep, over the values or over their gradients.
#include "kernels/cuda/draws.cuh"
#include "kernels/cuda/memory.cuh"

namespace bert::cuda {
namespace {

constexpr int kThreads = 128;

// Grid: rows along x, and strips of 1024 columns along y. Block: 128 threads. A thread owns 8 columns of one row.
template <class T>
__global__ void drop_rows(Drop op, Tensor from, Tensor to) {
  const int column = static_cast<int>(blockIdx.y * kThreads + threadIdx.x) * kGroup;
  if (column >= from.cols) return;
  const uint64_t key = op.row_keys.as<uint64_t>()[blockIdx.x];
  Floats<> values = load_group<T>(from, blockIdx.x, column);
  drop_group(op.dropout, key, column, values);
  store_group<T>(to, blockIdx.x, column, values);
}

void drop(const Drop& op, const Tensor& from, const Tensor& to, const Context& context) {
  dispatch(from.dtype, [&](auto tag) {
    launch(drop_rows<typename decltype(tag)::type>, {from.rows, ceil_div(from.cols, kThreads * kGroup), kThreads},
           context, op, from, to);
  });
}

}  // namespace

void forward(const Drop& op, const Context& context) { drop(op, op.input.value, op.output.value, context); }
void backward(const Drop& op, const Context& context) { drop(op, op.output.grad, op.input.grad, context); }

}  // namespace bert::cuda
