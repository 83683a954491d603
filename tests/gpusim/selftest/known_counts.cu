// Launches kernels whose counts can be worked out by hand. tests/profile/test_counters.py checks their profile.
#include <cublasLt.h>
#include <cuda_runtime.h>

#include <cstdint>

// Lane i copies the word i * stride. Every warp copies the same ones.
extern "C" __global__ void strided(const int* from, int* to, int stride) {
  to[threadIdx.x % 32 * stride] = from[threadIdx.x % 32 * stride];
}

// Each thread reads a whole sector, half at a time, and writes 16 bytes.
extern "C" __global__ void halves(const int4* from, int4* to) {
  const int4 a = from[2 * threadIdx.x];
  const int4 b = from[2 * threadIdx.x + 1];
  to[threadIdx.x] = make_int4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w);
}

// One store before a loop, and a load in each round. Strides are in units of T.
template <class T>
__global__ void banks(T* to, int stride, int rounds) {
  __shared__ T memory[1024];
  memory[threadIdx.x * stride] = T{};
  __syncthreads();
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) to[32 * round + threadIdx.x] = memory[(threadIdx.x ^ round) * stride];
}

// Each lane copies one row of 16 bytes, and ldmatrix reads them all. A product comes before or after the wait.
extern "C" __global__ void tiles(const int4* from, float* to, int stride, bool wait_first) {
  __shared__ int4 memory[256];
  const auto row = static_cast<uint32_t>(__cvta_generic_to_shared(memory + threadIdx.x * stride));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(row), "l"(from + threadIdx.x) : "memory");
  if (wait_first) asm volatile("cp.async.wait_all;" ::: "memory");
  float sums[4] = {};
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %4, %4, %4}, {%4, %4}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(0));
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
  uint32_t words[4];
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(row)
               : "memory");
  to[threadIdx.x] = sums[0] + static_cast<float>(words[0]);
}

// Four instructions a round.
extern "C" __global__ void countdown(int* to, int rounds) {
  int value = static_cast<int>(threadIdx.x);
  asm volatile(
      "{\n.reg .pred more;\nagain:\n"
      "brev.b32 %0, %0;\nsub.s32 %1, %1, 1;\nsetp.gt.s32 more, %1, 0;\n@more bra again;\n}"
      : "+r"(value), "+r"(rounds));
  to[threadIdx.x] = value;
}

// An array indexed at run time cannot stay in registers.
extern "C" __global__ void on_the_stack(int* to, int count) {
  int values[64];
#pragma unroll 1
  for (int i = 0; i < count; ++i) values[i] = i;
  to[threadIdx.x] = values[threadIdx.x % count];
}

namespace {

// A 4 x 6 result over 8 terms in fp32, overwritten and then added to.
void multiply(float* memory) {
  cublasLtHandle_t handle;
  cublasLtMatmulDesc_t operation;
  cublasLtMatrixLayout_t a, b, d;
  cublasLtMatmulPreference_t preference;
  cublasLtCreate(&handle);
  cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  cublasLtMatrixLayoutCreate(&a, CUDA_R_32F, 4, 8, 4);
  cublasLtMatrixLayoutCreate(&b, CUDA_R_32F, 8, 6, 8);
  cublasLtMatrixLayoutCreate(&d, CUDA_R_32F, 4, 6, 4);
  cublasLtMatmulPreferenceCreate(&preference);
  cublasLtMatmulHeuristicResult_t result;
  int found = 0;
  cublasLtMatmulAlgoGetHeuristic(handle, operation, a, b, d, d, preference, 1, &result, &found);
  const float alpha = 1;
  for (const float beta : {0.0F, 1.0F}) {
    cublasLtMatmul(handle, operation, &alpha, memory, a, memory + 64, b, &beta, memory + 128, d, memory + 128, d,
                   &result.algo, nullptr, 0, nullptr);
  }
}

}  // namespace

int main() {
  constexpr size_t kBytes = 1 << 16;
  void* from = nullptr;
  void* to = nullptr;
  cudaMalloc(&from, kBytes);
  cudaMallocHost(&to, kBytes);
  cudaMemset(from, 0, kBytes);

  for (const int stride : {1, 2, 8}) strided<<<3, 64>>>(static_cast<int*>(from), static_cast<int*>(to), stride);
  halves<<<1, 32>>>(static_cast<int4*>(from), static_cast<int4*>(to));
  for (const int stride : {0, 1, 2, 32, 33}) banks<<<1, 32>>>(static_cast<int*>(to), stride, 3);
  for (const int stride : {1, 2}) banks<<<1, 32>>>(static_cast<double*>(to), stride, 3);
  for (const int stride : {1, 8})
    tiles<<<1, 32>>>(static_cast<int4*>(from), static_cast<float*>(to), stride, stride == 8);
  multiply(static_cast<float*>(from));

  cudaEvent_t event;
  cudaEventCreate(&event);
  cudaEventRecord(event);
  for (const int rounds : {1, 11}) countdown<<<1, 64>>>(static_cast<int*>(to), rounds);
  while (cudaEventQuery(event) == cudaErrorNotReady) continue;
  cudaEventSynchronize(event);  // over already, so not a wait
  on_the_stack<<<1, 32>>>(static_cast<int*>(to), 5);
  cudaDeviceSynchronize();
  cudaFree(from);
  return cudaGetLastError() == cudaSuccess ? 0 : 1;
}
