#include "backend/cuda_backend.h"

#include <nvtx3/nvToolsExt.h>

#include <thread>

#include "backend/cudnn_probe.h"
#include "backend/gpu_traits.h"
#include "core/errors.h"
#include "core/progress.h"
#include "core/stopwatch.h"

namespace bert {
namespace {

using cuda::check;

cuda::Context select_gpu(int gpu) {
  const cudaDeviceProp card = properties_of(gpu);
  if (const cudaError_t status = cudaSetDevice(gpu); status != cudaSuccess) {
    reject("GPU {} ({}) cannot be used: {}. End the other programs that use it (nvidia-smi lists them)", gpu, card.name,
           cudaGetErrorString(status));
  }
  cuda::Context context{.max_shared_bytes = narrow<int>(std::max(card.sharedMemPerBlockOptin, card.sharedMemPerBlock))};
  if (const cudaError_t status = cuda::find_code_generation(context.code_generation); status != cudaSuccess) {
    reject(
        "this binary was built for sm {0}, and cannot run on the {1}, which is sm_{2} ({3}). Build it again with "
        "scripts/build.sh -DCMAKE_CUDA_ARCHITECTURES={2}{4}, or pass device=cpu",
        BERT_CUDA_ARCHITECTURES, card.name, generation_of(card), cudaGetErrorString(status),
        generation_of(card) < 75 ? " and CUDA 12" : "");
  }
  return context;
}

DeviceTraits traits_of(int gpu, Precision precision, int64_t memory_bytes) {
  const cudaDeviceProp card = properties_of(gpu);
  return gpu_traits(card.name, generation_of(card), precision,
                    memory_bytes > 0 ? memory_bytes : narrow<int64_t>(card.totalGlobalMem));
}

}  // namespace

cudaDeviceProp properties_of(int gpu) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, gpu), "describe a GPU");
  return properties;
}

CudaBackend::CudaBackend(int gpu, Precision precision, double timeout_seconds, int64_t memory_bytes)
    : context_(select_gpu(gpu)),
      traits_(traits_of(gpu, precision, memory_bytes)),
      timeout_seconds_(timeout_seconds),
      matmul_(stream_.get(), precision == Precision::tf32),
      transfers_(stream_.get(), [this](const cuda::Event& event) { await(event); }) {
  context_.stream = stream_.get();
  context_.matmul = &matmul_;
}

void CudaBackend::synchronize() {
  check(cudaEventRecord(idle_.get(), stream()), "record an event");
  await(idle_);
}

std::string CudaBackend::use_cudnn_attention(const AttentionShape& shape) {
  if (traits_.dtype == DType::f32) {
    reject("attention is cudnn, which runs in 16 bits only. Pass precision=bf16, precision=fp16 or attention=fused");
  }
  auto cudnn = std::make_unique<CudnnAttention>(context_);
  probe_cudnn(*cudnn, *this, shape);
  cudnn_ = std::move(cudnn);
  return cudnn_->name();
}

int64_t CudaBackend::scratch_bytes(const ScratchShape& shape) const {
  return std::max(cuda::scratch_bytes(shape, context_), cudnn_ ? CudnnAttention::scratch_bytes(shape) : 0);
}

void CudaBackend::forward(const Op& op) {
  if (cudnn_ && std::holds_alternative<Attention>(op)) return cudnn_->forward(std::get<Attention>(op));
  std::visit([&](const auto& concrete) { cuda::forward(concrete, context_); }, op);
}

void CudaBackend::backward(const Op& op) {
  if (cudnn_ && std::holds_alternative<Attention>(op)) return cudnn_->backward(std::get<Attention>(op));
  std::visit([&](const auto& concrete) { cuda::backward(concrete, context_); }, op);
}

void CudaBackend::begin_range(const char* name) { nvtxRangePushA(name); }
void CudaBackend::end_range() { nvtxRangePop(); }

// Polls, because a blocking wait would outlast a failed collective for ever.
void CudaBackend::await(const cuda::Event& event) const {
  constexpr double kSpinSeconds = 1e-3;
  const Stopwatch watch;
  const progress::Waiting waiting;  // the GPU may itself be waiting for other ranks
  for (cudaError_t status; (status = cudaEventQuery(event.get())) != cudaSuccess;) {
    if (status != cudaErrorNotReady) check(status, "finish its work");
    if (health_check_) health_check_();
    if (watch.seconds() > timeout_seconds_) {
      throw Error(
          ExitStatus::lost_rank,
          fmt::format("the GPU has not finished its work in {} s (timeout_seconds): another rank or the network "
                      "has probably stalled. Run the same command to resume, with NCCL_DEBUG=INFO to see more",
                      timeout_seconds_));
    }
    if (watch.seconds() > kSpinSeconds) std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

}  // namespace bert
