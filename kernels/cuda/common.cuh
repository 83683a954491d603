// What all CUDA kernels share: choosing a kernel by dtype, launching it, and reducing over a warp or a block.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "core/exit_status.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/runtime.h"

#define BERT_DEVICE __device__ __forceinline__

namespace bert::cuda {

constexpr unsigned kAllLanes = 0xFFFFFFFFU;
constexpr int kGroup = 8;  // a group is the values that a thread moves at once: 16 bytes at 16 bits
constexpr float kLog2E = 1.44269504F;

template <class T>
struct TypeTag {
  using type = T;
};

// The one way into a kernel template: calls body(TypeTag<T>) for the activations' type.
template <class Body>
void dispatch(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::f32:
      return body(TypeTag<float>());
    case DType::f16:
      return body(TypeTag<__half>());
    case DType::bf16:
      return body(TypeTag<__nv_bfloat16>());
    case DType::f64:
    case DType::i32:
    case DType::u64:
    case DType::u8:
      break;
  }
  throw Error(ExitStatus::failure, "the CUDA kernels take fp32, fp16 and bf16 only");
}

// The shape of a launch.
struct Grid {
  Grid(int64_t x, int64_t y, dim3 threads, int shared_bytes = 0)
      : blocks(static_cast<unsigned>(x), static_cast<unsigned>(y)), threads(threads), shared_bytes(shared_bytes) {}
  Grid(int64_t x, int threads) : Grid(x, 1, threads) {}

  dim3 blocks;
  dim3 threads;
  int shared_bytes;
};

// Queues a kernel on the context's stream. An empty grid launches nothing.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), const Grid& grid, const Context& context, const Arguments&... arguments) {
  if (grid.blocks.x == 0 || grid.blocks.y == 0) return;
  if (grid.shared_bytes > 48 << 10) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, grid.shared_bytes),
          "reserve shared memory");
  }
  kernel<<<grid.blocks, grid.threads, grid.shared_bytes, context.stream>>>(arguments...);
  check(cudaGetLastError(), "launch a kernel");
}

// Consecutive values in one thread's registers.
template <int N = kGroup>
struct Floats {
  float values[N] = {};

  BERT_DEVICE float& operator[](int i) { return values[i]; }
  BERT_DEVICE float operator[](int i) const { return values[i]; }
  BERT_DEVICE Floats& operator+=(const Floats& other) {
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] += other[i];
    return *this;
  }
};

// Calls body(0) to body(N - 1). Each index is then a constant, so the arrays that it picks from can stay in registers.
template <int N, class Body>
BERT_DEVICE void unrolled(const Body& body) {
#pragma unroll
  for (int i = 0; i < N; ++i) body(i);
}

// These skip the library's handling of subnormal values, which costs more than the function.
BERT_DEVICE float exp2_fast(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

BERT_DEVICE float reciprocal_fast(float x) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

struct Sum {
  template <class T>
  BERT_DEVICE T operator()(T a, T b) const {
    return a + b;
  }
  BERT_DEVICE float2 operator()(float2 a, float2 b) const { return make_float2(a.x + b.x, a.y + b.y); }
};

struct Max {
  BERT_DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
};

template <class T>
BERT_DEVICE T from_other_lane(T value, int distance) {
  return __shfl_xor_sync(kAllLanes, value, distance);
}

BERT_DEVICE float2 from_other_lane(float2 value, int distance) {
  return make_float2(from_other_lane(value.x, distance), from_other_lane(value.y, distance));
}

// Combines the values of each run of `Lanes` lanes. Every lane of the run gets the result, with the same bits.
template <int Lanes = 32, class T, class Combine>
BERT_DEVICE T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int distance = Lanes / 2; distance > 0; distance /= 2) {
    value = combine(value, from_other_lane(value, distance));
  }
  return value;
}

// Reductions over a one-dimensional block of whole warps. Two buffers take turns, so each costs one barrier.
template <class T>
class BlockReducer {
 public:
  template <class Combine>
  BERT_DEVICE T operator()(T value, Combine combine) {
    __shared__ T by_warp[2][32];
    turn_ ^= 1;
    value = warp_reduce(value, combine);
    if (threadIdx.x % 32 == 0) by_warp[turn_][threadIdx.x / 32] = value;
    __syncthreads();
    value = by_warp[turn_][0];
#pragma unroll 1
    for (unsigned warp = 1; warp < blockDim.x / 32; ++warp) value = combine(value, by_warp[turn_][warp]);
    return value;
  }

 private:
  int turn_ = 0;
};

}  // namespace bert::cuda
