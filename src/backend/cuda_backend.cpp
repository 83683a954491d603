#include "backend/cuda_backend.h"

#include <nvtx3/nvToolsExt.h>

#include <thread>
#include <type_traits>
#include <vector>

#include "backend/cudnn_probe.h"
#include "backend/gpu_traits.h"
#include "backend/op_limits.h"
#include "core/errors.h"
#include "core/progress.h"
#include "core/stopwatch.h"

namespace bert {
namespace {

using cuda::check;

template <class T, class... Candidates>
constexpr bool kIsOneOf = (std::is_same_v<T, Candidates> || ...);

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

// Events stamp each span as the GPU reaches it, however far ahead the host is.
class CudaTimer final : public DeviceTimer {
 public:
  explicit CudaTimer(CudaBackend& backend) : backend_(backend) {}

  void start() override { stamp(); }
  void stop() override { stamp(); }
  double take_seconds() override {
    backend_.synchronize();
    double seconds = 0;
    for (size_t i = 0; i + 1 < used_; i += 2) seconds += cuda::seconds_between(events_[i], events_[i + 1]);
    used_ = 0;
    return seconds;
  }

 private:
  void stamp() {
    if (used_ == events_.size()) events_.push_back(cuda::make_event(cuda::Timing::on));
    cuda::record(events_[used_++], backend_.stream());
  }

  CudaBackend& backend_;
  std::vector<cuda::Event> events_;  // each span's start, then its end
  size_t used_ = 0;
};

}  // namespace

cudaDeviceProp properties_of(int gpu) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, gpu), "describe a GPU");
  return properties;
}

CudaBackend::CudaBackend(int gpu, Precision precision, double timeout_seconds, int64_t memory_bytes)
    : context_(select_gpu(gpu)),
      traits_(traits_of(gpu, precision, memory_bytes)),
      properties_(properties_of(gpu)),
      timeout_seconds_(timeout_seconds),
      matmul_(precision == Precision::tf32,
              [this](auto refusal, const ProductShape& shape) { hear_of(refusal, shape); }),
      transfers_(stream_.get(), [this](const cuda::Event& event) { await(event); }) {
  traits_.max_shared_bytes = context_.max_shared_bytes;
  context_.stream = stream_.get();
  context_.second_stream = &second_stream_;
  context_.matmul = &matmul_;
}

const cuda::Context& CudaBackend::joined() {
  second_stream_.join();
  return context_;
}

void CudaBackend::precede(cudaStream_t waiter) {
  cuda::order_after(waiter, stream_.get(), reached_);
  second_stream_.precede(waiter);
}

void CudaBackend::upload(const Tensor& destination, const void* source) {
  second_stream_.join();
  transfers_.upload(destination, source);
}

void CudaBackend::download(void* destination, const Tensor& source) {
  second_stream_.join();
  transfers_.download(destination, source);
}

void CudaBackend::zero(const Tensor& tensor) {
  second_stream_.wait_before_writing(tensor);
  cuda::zero(tensor, context_);
}

void CudaBackend::synchronize() {
  cuda::record(reached_, stream());
  await(reached_);
}

std::unique_ptr<DeviceTimer> CudaBackend::make_timer() { return std::make_unique<CudaTimer>(*this); }

std::string CudaBackend::use_cudnn_attention(const AttentionShape& shape) {
  require_cudnn_can_serve(shape, traits_);
  cudnn_ = std::make_unique<CudnnAttention>(context_);
  probe_cudnn(*cudnn_, *this, shape);
  traits_.uses_cudnn = true;
  return cudnn_->name();
}

int64_t CudaBackend::scratch_bytes(const ScratchShape& shape) const {
  return std::max(cuda::scratch_bytes(shape), traits_.uses_cudnn ? CudnnAttention::scratch_bytes(shape) : 0);
}

void CudaBackend::forward(const Op& op) {
  validate(op, traits_);  // so that a run refuses just what its plan would
  second_stream_.join();
  if (traits_.uses_cudnn && std::holds_alternative<Attention>(op)) return cudnn_->forward(std::get<Attention>(op));
  std::visit([&](const auto& concrete) { cuda::forward(concrete, context_); }, op);
}

void CudaBackend::backward(const Op& op) {
  wait_before_backward(op);
  if (traits_.uses_cudnn && std::holds_alternative<Attention>(op)) return cudnn_->backward(std::get<Attention>(op));
  std::visit([&](const auto& concrete) { cuda::backward(concrete, context_); }, op);
}

// A layer's ops may run beside the weights' gradients, and wait only for those whose operands they overwrite. The other
// ops are rare, so they wait for all.
void CudaBackend::wait_before_backward(const Op& op) {
  const auto will_write = [&](std::initializer_list<Tensor> tensors) {
    for (const Tensor& tensor : tensors) second_stream_.wait_before_writing(tensor);
  };
  std::visit(
      [&]<class Kind>(const Kind& concrete) {
        if constexpr (kIsOneOf<Kind, Linear>) {
          will_write({concrete.input.grad, concrete.output.grad});
        } else if constexpr (kIsOneOf<Kind, Attention>) {
          will_write({concrete.qkv.grad});
        } else if constexpr (kIsOneOf<Kind, AddNorm>) {
          will_write({concrete.input.grad, concrete.residual.grad});
        } else if constexpr (kIsOneOf<Kind, ResidualNorm>) {
          will_write({concrete.input.grad, concrete.stream.grad});
        } else if constexpr (kIsOneOf<Kind, Gate>) {
          will_write({concrete.input.grad});
        } else {
          static_assert(
              kIsOneOf<Kind, Embed, MeanRows, GatherRows, Classify, Drop, SpanLoss, SquaredError, SigmoidLoss>);
          second_stream_.join();
        }
      },
      op);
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
