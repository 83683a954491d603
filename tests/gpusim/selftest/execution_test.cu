// State spaces, control flow, warp-level instructions and atomics, as nvcc compiles them.
#include <cstdint>
#include <numeric>

#include "selftest/support.h"

namespace {

constexpr unsigned kAll = 0xffffffff;

struct View {
  const int* data;
  int64_t stride;
  int8_t sign;
};

struct Arguments {
  bool enabled;
  View views[3];
  int16_t table[700];
  double scale;
  int* out;
};

template <class A>
__device__ int use_arguments(const A& a) {
  const View& view = a.views[threadIdx.x % 3];
  return a.enabled ? view.sign * view.data[view.stride] + a.table[threadIdx.x * 20] * int(a.scale) : 0;
}

__global__ void by_value(char pad, Arguments a) { a.out[threadIdx.x] = pad + use_arguments(a); }
__global__ void by_reference(char pad, const __grid_constant__ Arguments a) {
  a.out[threadIdx.x] = pad + use_arguments(a);
}

TEST(Execution, LargeStructParameters) {
  for (const auto kernel : {by_value, by_reference}) {
    const DeviceArray<int> data({10, 20, 30}), out(32);
    Arguments a{true, {{data.get(), 2, -1}, {data.get(), 0, 1}, {data.get() + 2, -1, 2}}, {}, 3, out.get()};
    std::iota(std::begin(a.table), std::end(a.table), -300);
    kernel<<<1, 32>>>(1, a);
    const int viewed[] = {-30, 10, 40};
    EXPECT_EQ(out.read(), tabulate(32, [&](int i) { return 1 + viewed[i % 3] + 3 * (20 * i - 300); }));
  }
}

__constant__ int constants[4] = {5, 6, 7, 8};
__device__ int variable[3] = {100};
__device__ int* pointer = &variable[0];

__device__ __noinline__ int load_from_anywhere(const int* p) { return *p; }

__global__ void every_space(int* out) {
  __shared__ int first[32], second[32];
  extern __shared__ int dynamic[];
  int local[8];
  const int t = threadIdx.x;
  for (int i = 0; i < 8; ++i) local[i] = 1000 + i + t;
  first[t] = t, second[t] = 2 * t, dynamic[t] = 3 * t;
  __syncthreads();
  const int* places[] = {&first[31 - t],    &second[31 - t], &dynamic[31 - t], &local[t % 8],
                         &constants[t % 4], pointer,         &variable[2]};
  out[t] = load_from_anywhere(places[t % 7]) + constants[t % 4];
}

TEST(Execution, GenericPointersReachEverySpace) {
  const DeviceArray<int> out(32);
  const int replacement = 9;
  EXPECT_CUDA(cudaMemcpyToSymbol(constants, &replacement, 4, 12));
  every_space<<<1, 32, 128>>>(out.get());
  const auto expected = [](int t) {
    const int constant = t % 4 == 3 ? 9 : 5 + t % 4;
    const int found[] = {31 - t, 2 * (31 - t), 3 * (31 - t), 1000 + t % 8 + t, constant, 100, 0};
    return found[t % 7] + constant;
  };
  EXPECT_EQ(out.read(), tabulate(32, expected));
  int first = 0;
  EXPECT_CUDA(cudaMemcpyFromSymbol(&first, variable, 4));
  EXPECT_EQ(first, 100);
}

__global__ void vectors(const int* in, int* out) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(in + 100));
  const int4 a = __ldg(reinterpret_cast<const int4*>(in));
  const longlong2 b = __ldcs(reinterpret_cast<const longlong2*>(in + 4));
  const char4 c = __ldcg(reinterpret_cast<const char4*>(in + 8));
  // This is __stcs, which clang-tidy cannot read.
  asm volatile("st.global.cs.v4.s32 [%0], {%1, %2, %3, %4};" ::"l"(out), "r"(a.w), "r"(a.x),
               "r"(static_cast<int>(b.y >> 32)), "r"(int{c.y})
               : "memory");
  reinterpret_cast<short2*>(out)[4] = make_short2(a.y, a.z);
}

TEST(Execution, VectorAccessesWithCacheHints) {
  const DeviceArray<int> in({1, 2, 3, 4, 5, 6, 7, 8, 0xfe00}), out(5);
  vectors<<<1, 1>>>(in.get(), out.get());
  EXPECT_EQ(out.read(), (std::vector{4, 1, 8, -2, 0x30002}));
}

__global__ void coordinates(int* out) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  int lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  out[block * blockDim.x * blockDim.y * blockDim.z + thread] = lane + warpSize * block;
}

TEST(Execution, ThreeDimensionsAndPartialWarps) {
  const DeviceArray<int> out(24 * 45);
  coordinates<<<dim3(2, 3, 4), dim3(5, 3, 3)>>>(out.get());
  EXPECT_EQ(out.read(), tabulate(24 * 45, [](int i) { return i % 45 % 32 + 32 * (i / 45); }));
}

__host__ __device__ int collatz_steps(int n) {
  int steps = 0;
  for (; n != 1; ++steps) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
  return steps;
}

__global__ void diverge_then_shuffle(int* out) {
  if (threadIdx.x >= 60) return;
  out[threadIdx.x] = __shfl_xor_sync(kAll, collatz_steps(threadIdx.x + 1), 1);
}

TEST(Execution, LanesMeetAgainAfterLoopsOfDifferentLengths) {
  const DeviceArray<int> out(60);
  diverge_then_shuffle<<<1, 64>>>(out.get());
  EXPECT_EQ(out.read(), tabulate(60, [](int i) { return collatz_steps((i ^ 1) + 1); }));
}

constexpr int kWarpResults = 11;

__global__ void warp_level(int* out) {
  const int t = threadIdx.x;
  out += t * kWarpResults;
  out[0] = __shfl_sync(kAll, t, 37);
  out[1] = __shfl_sync(kAll, t, t + 3, 8);
  out[2] = __shfl_up_sync(kAll, t, 3, 16);
  out[3] = __shfl_down_sync(kAll, t, 5, 8);
  out[4] = __shfl_xor_sync(kAll, double(t), 17);
  out[5] = __ballot_sync(kAll, t % 4 == 0);
  out[6] = __any_sync(t < 16 ? 0xffff : 0xffff0000, t == 3);
  out[7] = __all_sync(t < 16 ? 0xffff : 0xffff0000, t != 3);
  out[8] = __uni_sync(t < 16 ? 0xffff : 0xffff0000, t == 3);
  out[9] = __activemask();
#if __CUDA_ARCH__ >= 800
  out[10] = __reduce_add_sync(kAll, t) + __reduce_min_sync(kAll, t - 4);
#else
  out[10] = 492;
#endif
}

TEST(Execution, ShufflesAndVotes) {
  const DeviceArray<int> out(32 * kWarpResults);
  warp_level<<<1, 32>>>(out.get());
  const auto expected = [](int i) {
    const int t = i / kWarpResults;
    const int row[] = {5,
                       t / 8 * 8 + (t + 3) % 8,
                       t % 16 >= 3 ? t - 3 : t,
                       t % 8 < 3 ? t + 5 : t,
                       t ^ 17,
                       0x11111111,
                       t < 16,
                       t >= 16,
                       t >= 16,
                       -1,
                       492};
    return row[i % kWarpResults];
  };
  EXPECT_EQ(out.read(), tabulate(32 * kWarpResults, expected));
}

__global__ void reducing_barriers(int* out) {
  const int t = threadIdx.x;
  const int results[] = {__syncthreads_count(t % 10 == 0), __syncthreads_and(t < 100), __syncthreads_and(t != 70),
                         __syncthreads_or(t == 70), __syncthreads_or(t > 100)};
  for (int i = 0; t == 5 && i < 5; ++i) out[i] = results[i];
}

TEST(Execution, ReducingBarriers) {
  const DeviceArray<int> out(5);
  reducing_barriers<<<1, 100>>>(out.get());
  EXPECT_EQ(out.read(), (std::vector{10, 1, 0, 1, 0}));
}

__global__ void atomics(int* out, unsigned long long* wide) {
  __shared__ int count;
  const int t = threadIdx.x;
  if (t == 0) count = 0;
  __syncthreads();
  atomicAdd(&count, 1);
  __syncthreads();
  if (t == 0) atomicAdd(out, count);
  atomicMin(out + 1, 5 - t);
  atomicMax(out + 2, t - 5);
  atomicOr(out + 3, 1 << t % 4);
  if (atomicCAS(out + 4, 0, 7) == 0) atomicAdd(out + 5, 1);
  atomicInc(reinterpret_cast<unsigned*>(out + 6), 49);
  atomicExch(out + 7, 3);
  atomicAdd(wide, 1ULL << 32);
}

TEST(Execution, Atomics) {
  const DeviceArray<int> out(8, 0);
  const DeviceArray<unsigned long long> wide(1, 0);
  atomics<<<3, 40>>>(out.get(), wide.get());
  EXPECT_EQ(out.read(), (std::vector{120, -34, 34, 15, 7, 1, 20, 3}));
  EXPECT_EQ(wide.read()[0], 120ULL << 32);
}

__global__ void far_store(float* arena, int64_t index) { arena[index + threadIdx.x] = threadIdx.x; }

TEST(Execution, OffsetsPastTwoToThe31InAHugeArena) {
  const int64_t index = (int64_t{1} << 31) + 5;
  const DeviceArray<float> arena(index + 32);
  far_store<<<1, 32>>>(arena.get(), index);
  float last = 0;
  EXPECT_CUDA(cudaMemcpy(&last, arena.get() + index + 31, 4, cudaMemcpyDeviceToHost));
  EXPECT_EQ(last, 31);
}

__global__ void architecture(int* out) {
#ifdef __CUDA_ARCH__
  *out = __CUDA_ARCH__;
#endif
}

TEST(Execution, TheCardGetsItsOwnPtx) {
  const DeviceArray<int> out(1);
  cudaLaunchConfig_t config{};
  EXPECT_CUDA(cudaLaunchKernelEx(&config, architecture, out.get()));
  EXPECT_EQ(out.read()[0], card_major() == 7 ? 750 : 100 * card_major());
}

TEST(CardOlderThanThePtx, HasNoKernelImage) {
  cudaFuncAttributes attributes;
  EXPECT_EQ(cudaFuncGetAttributes(&attributes, architecture), cudaErrorNoKernelImageForDevice);
  cudaGetLastError();
  architecture<<<1, 1>>>(nullptr);
  EXPECT_EQ(cudaGetLastError(), cudaErrorNoKernelImageForDevice);
}

}  // namespace
