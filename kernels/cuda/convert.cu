// Conversions between fp32 and 16 bits, for the working weights and for gradients that cross the network in bf16.
#include "kernels/cuda/memory.cuh"

namespace bert::cuda {
namespace {

constexpr int kThreads = 256;

BERT_DEVICE int64_t own_group() { return (int64_t{blockIdx.x} * kThreads + threadIdx.x) * kGroup; }
Grid grid_over(const Tensor& tensor) { return {ceil_div(tensor.size(), kThreads * kGroup), kThreads}; }

// Grid: a block for every 2048 values. Block: 256 threads. A thread owns 8 neighbouring values, and rounds them to T.
template <class T>
__global__ void narrow_values(Tensor wide, Tensor narrow) {
  const int64_t at = own_group();
  const int64_t available = wide.size() - at;
  store(narrow.as<T>() + at, swap_halves(load_paired(wide.as<float>() + at, available)), available);
}

// Grid: a block for every 2048 values. Block: 256 threads. A thread owns 8 neighbouring values, and widens them.
__global__ void widen_values(Tensor narrow, Tensor wide) {
  const int64_t at = own_group();
  const int64_t available = wide.size() - at;
  store_paired(wide.as<float>() + at, swap_halves(load(narrow.as<__nv_bfloat16>() + at, available)), available);
}

}  // namespace

void round_to_16_bits(const Tensor& wide, const Tensor& narrow, const Context& context) {
  dispatch(narrow.dtype, [&](auto tag) {
    using T = typename decltype(tag)::type;
    if constexpr (sizeof(T) == 2) {
      launch(narrow_values<T>, grid_over(wide), context, wide, narrow);
    } else {
      throw Error(ExitStatus::failure, "values can be rounded to fp16 or bf16 only");
    }
  });
}

void widen_bf16(const Tensor& narrow, const Tensor& wide, const Context& context) {
  launch(widen_values, grid_over(wide), context, narrow, wide);
}

void refresh_weights(const Parameter& flat, const Context& context) {
  if (flat.working.dtype != DType::f32) round_to_16_bits(flat.master, flat.working, context);
}

}  // namespace bert::cuda
