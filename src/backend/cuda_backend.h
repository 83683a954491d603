// The back end for NVIDIA's GPUs. It owns the streams and the libraries' handles, and hands each op to the kernels in
// kernels/cuda.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "backend/attention_shape.h"
#include "backend/backend.h"
#include "backend/cuda_transfers.h"
#include "backend/cudnn_attention.h"
#include "backend/precision.h"
#include "backend/tunable.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/matmul.h"
#include "kernels/cuda/second_stream.h"

namespace bert {

cudaDeviceProp properties_of(int gpu);
// Gives 80 for sm_80.
inline int generation_of(const cudaDeviceProp& card) { return card.major * 10 + card.minor; }

// Queues calls on one stream of one GPU. Only the weights' gradients may go to a second one.
class CudaBackend final : public Backend, public Tunable {
 public:
  // Makes `gpu` the current one. Refuses a card that the binary has no code for. `memory_bytes` of 0 is the card's.
  CudaBackend(int gpu, Precision precision, double timeout_seconds, int64_t memory_bytes = 0);

  // Work that is queued on this stream now runs after every call so far.
  cudaStream_t stream() { return joined().stream; }
  // Makes `waiter`'s later work run after every call so far. The back end's own work is not held up.
  void precede(cudaStream_t waiter);
  // Called again and again during every wait. It throws to end a wait that can never finish.
  void set_health_check(std::function<void()> check) { health_check_ = std::move(check); }
  // Hands attention over to cuDNN, and returns its name. Refuses unless it agrees with our kernel on a probe batch.
  // Working space must be planned afterwards.
  std::string use_cudnn_attention(const AttentionShape& shape);

  const DeviceTraits& traits() const override { return traits_; }
  std::shared_ptr<void> allocate(int64_t bytes) override { return cuda::allocate(bytes); }
  void upload(const Tensor& destination, const void* source) override;
  void download(void* destination, const Tensor& source) override;
  void zero(const Tensor& tensor) override;
  void synchronize() override;
  int64_t scratch_bytes(const ScratchShape& shape) const override;
  void use_scratch(const Tensor& scratch) override { context_.scratch = scratch; }
  void forward(const Op& op) override;
  void backward(const Op& op) override;
  void reactivate(const Linear& op) override { cuda::reactivate(op, joined()); }
  void update(const Update& op) override { cuda::update(op, joined()); }
  void refresh_weights(const Parameter& flat) override { cuda::refresh_weights(flat, joined()); }
  void add_exactly(const ExactSum& op) override { cuda::add_exactly(op, joined()); }
  void round_sums(const ExactSum& op) override { cuda::round_sums(op, joined()); }
  std::unique_ptr<DeviceTimer> make_timer() override;
  Tunable* tunable() override { return this; }
  void begin_range(const char* name) override;
  void end_range() override;

  std::string card() const override;
  std::string libraries() const override;
  void use_tactics(const Tactics& tactics) override;
  bool has_one_kernel_attention(int64_t head_size, int64_t length) const override {
    return cuda::has_one_kernel_backward(traits_.dtype, head_size, length, context_);
  }
  bool has_second_stream() const override;
  bool has_cudnn() const override;
  bool switch_to_cudnn(bool on) override;
  std::vector<std::string> list_algorithms(ProductKind kind, const Linear& op) override {
    return matmul_.list_algorithms(cuda::Product::of(kind, op));
  }
  bool try_product(ProductKind kind, const Linear& op) override;
  void fill_random(const Tensor& tensor, uint64_t key, float deviation) override;
  void copy(const Tensor& destination, const Tensor& source) override { cuda::copy(destination, source, joined()); }
  Difference compare(const Tensor& got, const Tensor& wanted, double scale) override;

 private:
  // The context, once its stream has been made to wait for the second one.
  const cuda::Context& joined();
  void wait_before_backward(const Op& op);
  void hear_of(cuda::Matmul::Refusal refusal, const ProductShape& shape);
  void await(const cuda::Event& event) const;

  cuda::Context context_;  // first: making it selects the GPU, which the other members are created on
  DeviceTraits traits_;
  cudaDeviceProp properties_;
  double timeout_seconds_;
  std::function<void()> health_check_;
  cuda::Stream stream_ = cuda::make_stream();
  cuda::SecondStream second_stream_{stream_.get()};
  cuda::Event reached_ = cuda::make_event();
  cuda::Matmul matmul_;
  std::set<cuda::Matmul::Refusal> warned_of_;
  std::optional<bool> is_trial_refused_;  // present within try_product()
  CudaTransfers transfers_;
  std::unique_ptr<CudnnAttention> cudnn_;  // once it has been loaded
};

}  // namespace bert
