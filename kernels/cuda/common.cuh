// What all kernels share: launching, choosing the dtype, 16-byte access and sums over a block.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "kernels/cuda/kernels.h"
#include "kernels/cuda/runtime.h"

#define BERT_DEVICE __device__ __forceinline__

namespace bert::cuda {

constexpr unsigned kAllLanes = 0xFFFFFFFFU;
constexpr int kGroup = 8;  // a thread's channels: 16 bytes at 16 bits

template <class T>
struct TypeTag {
  using type = T;
};

// The one way into a kernel template: calls body(TypeTag<T>) for the activations' type.
template <class Body>
void dispatch(DType dtype, const Body& body) {
  if (dtype == DType::f32) body(TypeTag<float>());
  if (dtype == DType::f16) body(TypeTag<__half>());
  if (dtype == DType::bf16) body(TypeTag<__nv_bfloat16>());
}

struct Grid {
  Grid(int64_t x, int64_t y, dim3 threads, int shared_bytes = 0)
      : blocks(static_cast<unsigned>(x), static_cast<unsigned>(y)), threads(threads), shared_bytes(shared_bytes) {}
  Grid(int64_t x, int threads) : Grid(x, 1, threads) {}

  dim3 blocks;
  dim3 threads;
  int shared_bytes;
};

// An empty grid launches nothing.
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

// Two 16-bit values in a register, the first in the low half.
template <class T>
BERT_DEVICE uint32_t pack(float first, float second) {
  uint32_t bits;
  if constexpr (std::is_same_v<T, __half>) {
    const __half2 pair = __floats2half2_rn(first, second);
    memcpy(&bits, &pair, 4);
  } else {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(first, second);
    memcpy(&bits, &pair, 4);
  }
  return bits;
}

template <class T>
BERT_DEVICE float unpack(uint32_t bits, int index) {
  if constexpr (std::is_same_v<T, __half>) {
    return __half2float(__ushort_as_half(static_cast<unsigned short>(bits >> (16 * index))));
  } else {
    return __uint_as_float(index == 0 ? bits << 16 : bits & 0xFFFF0000U);
  }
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

template <int N, class Body>
BERT_DEVICE void unrolled(const Body& body) {
#pragma unroll
  for (int i = 0; i < N; ++i) body(i);
}

template <int N, class T>
BERT_DEVICE bool moves_whole(const T* address, int64_t available) {
  return available >= N && reinterpret_cast<uintptr_t>(address) % (N * sizeof(T) < 16 ? N * sizeof(T) : 16) == 0;
}

// From an address that is aligned to 16 bytes.
template <int N = kGroup, class T>
BERT_DEVICE Floats<N> load_whole(const T* from) {
  Floats<N> result;
  if constexpr (std::is_same_v<T, float>) {
    unrolled<N / 4>([&](int i) {
      const float4 four = reinterpret_cast<const float4*>(from)[i];
      result[4 * i] = four.x, result[4 * i + 1] = four.y, result[4 * i + 2] = four.z, result[4 * i + 3] = four.w;
    });
  } else {
    static_assert(N == 8);
    const uint4 four = *reinterpret_cast<const uint4*>(from);
    const uint32_t words[] = {four.x, four.y, four.z, four.w};
    unrolled<N>([&](int i) { result[i] = unpack<T>(words[i / 2], i % 2); });
  }
  return result;
}

// Reads the `available` values that exist, up to N, and gives 0 for the rest. Odd widths go value by value.
template <int N = kGroup, class T>
BERT_DEVICE Floats<N> load(const T* from, int64_t available = N) {
  if (moves_whole<N>(from, available)) return load_whole<N>(from);
  Floats<N> result;
  unrolled<N>([&](int i) { result[i] = i < available ? static_cast<float>(from[i]) : 0.0F; });
  return result;
}

template <int N, class T>
BERT_DEVICE void store(T* to, const Floats<N>& v, int64_t available = N) {
  if (!moves_whole<N>(to, available)) {
    unrolled<N>([&](int i) {
      if (i < available) to[i] = static_cast<T>(v[i]);
    });
  } else if constexpr (std::is_same_v<T, float>) {
    unrolled<N / 4>([&](int i) {
      reinterpret_cast<float4*>(to)[i] = make_float4(v[4 * i], v[4 * i + 1], v[4 * i + 2], v[4 * i + 3]);
    });
  } else if constexpr (N == 4) {
    *reinterpret_cast<uint2*>(to) = make_uint2(pack<T>(v[0], v[1]), pack<T>(v[2], v[3]));
  } else {
    *reinterpret_cast<uint4*>(to) =
        make_uint4(pack<T>(v[0], v[1]), pack<T>(v[2], v[3]), pack<T>(v[4], v[5]), pack<T>(v[6], v[7]));
  }
}

// A thread's group of columns in one row.
template <class T>
BERT_DEVICE Floats<> load_group(const Tensor& tensor, int64_t row, int64_t column) {
  return load(tensor.row<T>(row) + column, tensor.cols - column);
}

template <class T>
BERT_DEVICE void store_group(const Tensor& tensor, int64_t row, int64_t column, const Floats<>& values) {
  store(tensor.row<T>(row) + column, values, tensor.cols - column);
}

struct Sum {
  template <class T>
  BERT_DEVICE T operator()(T a, T b) const {
    return a + b;
  }
};

struct Max {
  BERT_DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Over each run of `Lanes` lanes. All of them get the same bits.
template <int Lanes = 32, class T, class Combine>
BERT_DEVICE T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int distance = Lanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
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
