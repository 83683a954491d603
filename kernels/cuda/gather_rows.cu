// GatherRows on a GPU: forward copies the chosen rows together, and backward copies their gradients back.
#include "kernels/cuda/memory.cuh"

namespace bert::cuda {
namespace {

constexpr int kThreads = 128;

// Grid: a block for each output row. Block: 128 threads, which take turns along the row, 8 channels at a time.
template <class T>
__global__ void gather_rows(GatherRows op) {
  const int32_t source = op.indices.as<int32_t>()[blockIdx.x];
  for (int64_t column = threadIdx.x * kGroup; column < op.output.value.cols; column += kThreads * kGroup) {
    const Floats<> values = source < 0 ? Floats<>() : load_group<T>(op.input.value, source, column);
    store_group<T>(op.output.value, blockIdx.x, column, values);
  }
}

// Grid and block: as in gather_rows(). No row is chosen twice, so no two blocks write the same one.
template <class T>
__global__ void scatter_rows(GatherRows op) {
  const int32_t source = op.indices.as<int32_t>()[blockIdx.x];
  if (source < 0) return;
  for (int64_t column = threadIdx.x * kGroup; column < op.output.grad.cols; column += kThreads * kGroup) {
    store_group<T>(op.input.grad, source, column, load_group<T>(op.output.grad, blockIdx.x, column));
  }
}

}  // namespace

void forward(const GatherRows& op, const Context& context) {
  dispatch(op.output.value.dtype, [&](auto tag) {
    launch(gather_rows<typename decltype(tag)::type>, {op.indices.rows, kThreads}, context, op);
  });
}

void backward(const GatherRows& op, const Context& context) {
  zero(op.input.grad, context);
  dispatch(op.output.grad.dtype, [&](auto tag) {
    launch(scatter_rows<typename decltype(tag)::type>, {op.indices.rows, kThreads}, context, op);
  });
}

cudaError_t find_code_generation(int& generation) {
  cudaFuncAttributes attributes{};
  const cudaError_t status = cudaFuncGetAttributes(&attributes, gather_rows<float>);  // any kernel would do
  generation = attributes.ptxVersion;
  return status;
}

}  // namespace bert::cuda
