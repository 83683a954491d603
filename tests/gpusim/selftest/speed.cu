// Times the simulator on three kinds of kernel that dominate a training run.
#include <cuda_bf16.h>

#include <chrono>
#include <cstdint>
#include <cstdio>

namespace {

__global__ void adam(float4* weights, float4* means, float4* variances, const float4* gradients) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  float4 w = weights[i], m = means[i], v = variances[i];
  const float4 g = gradients[i];
  const auto update = [](float& weight, float& mean, float& variance, float gradient) {
    mean = 0.9F * mean + 0.1F * gradient;
    variance = 0.999F * variance + 0.001F * gradient * gradient;
    weight -= 0.001F * (mean / (sqrtf(variance) + 1e-6F) + 0.01F * weight);
  };
  update(w.x, m.x, v.x, g.x), update(w.y, m.y, v.y, g.y), update(w.z, m.z, v.z, g.z), update(w.w, m.w, v.w, g.w);
  weights[i] = w, means[i] = m, variances[i] = v;
}

__global__ void softmax(__nv_bfloat16* rows, int width) {
  __shared__ float sums[8];
  __nv_bfloat16* row = rows + blockIdx.x * width;
  float sum = 0;
  for (int i = threadIdx.x; i < width; i += blockDim.x) sum += expf(row[i]);
  for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(0xffffffff, sum, step);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
  __syncthreads();
  sum = 0;
  for (const float part : sums) sum += part;
  for (int i = threadIdx.x; i < width; i += blockDim.x) row[i] = expf(row[i]) / sum;
}

constexpr int kTileSteps = 64;

// One ldmatrix for every two mma, as in attention.
__global__ void tensor_cores(const uint4* in, float* out) {
  __shared__ uint4 tile[128];
  tile[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  float c[4] = {};
#pragma unroll
  for (int step = 0; step < kTileSteps; ++step) {
    uint32_t r[4];
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(uint32_t(__cvta_generic_to_shared(&tile[(threadIdx.x + step) % 128]))));
    for (int half = 0; half < 4; half += 2) {
      asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
          : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
          : "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3]), "r"(r[half]), "r"(r[half + 1]));
    }
  }
  out[blockIdx.x * blockDim.x + threadIdx.x] = c[0] + c[1] + c[2] + c[3];
}

template <class Launch>
double seconds(Launch launch) {
  cudaDeviceSynchronize();
  const auto start = std::chrono::steady_clock::now();
  launch();
  cudaDeviceSynchronize();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

int main() {
  constexpr int kVectors = 1 << 20, kBlocks = 1024;
  constexpr double kMillions = 4e-6 * kVectors;
  float4* arena = nullptr;
  cudaMalloc(&arena, 4 * kVectors * sizeof(float4));
  cudaMemset(arena, 0x3c, 4 * kVectors * sizeof(float4));
  const double adam_time = seconds(
      [&] { adam<<<kVectors / 256, 256>>>(arena, arena + kVectors, arena + 2 * kVectors, arena + 3 * kVectors); });
  float4* untouched = arena + 3 * kVectors;
  const double tensor_time =
      seconds([&] { tensor_cores<<<kBlocks, 128>>>(reinterpret_cast<uint4*>(untouched), &arena->x); });
  const double softmax_time =
      seconds([&] { softmax<<<kVectors / 1024, 256>>>(reinterpret_cast<__nv_bfloat16*>(untouched), 4096); });
  if (cudaGetLastError() != cudaSuccess) return 1;
  std::printf("Adam, fp32: %.0f M elements/s\n", kMillions / adam_time);
  std::printf("softmax, bf16: %.0f M elements/s\n", kMillions / softmax_time);
  std::printf("mma with ldmatrix: %.1f GFLOP/s\n", 1e-9 * kBlocks * 4 * kTileSteps * 2 * 4096 / tensor_time);
}
