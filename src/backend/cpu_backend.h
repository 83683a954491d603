// The back end for CPUs. It hands each op to the kernels in kernels/cpu.
#pragma once

#include "backend/backend.h"
#include "kernels/cpu/kernels.h"

namespace bert {

// Runs every call at once, in host memory and in fp32.
class CpuBackend final : public Backend {
 public:
  static DeviceTraits default_traits(int threads, int64_t memory_bytes);

  // With `reproducible`, no result depends on `threads`. Neither setting affects any other back end.
  CpuBackend(int threads, DeviceTraits traits, bool reproducible = false);

  const DeviceTraits& traits() const override { return traits_; }
  std::shared_ptr<void> allocate(int64_t bytes) override;
  void upload(const Tensor& destination, const void* source) override;
  void download(void* destination, const Tensor& source) override;
  void zero(const Tensor& tensor) override { cpu::zero(tensor, context_); }
  void synchronize() override {}
  int64_t scratch_bytes(const ScratchShape& shape) const override { return cpu::scratch_bytes(shape, context_); }
  void use_scratch(const Tensor& scratch) override { context_.scratch = scratch; }
  void forward(const Op& op) override;
  void backward(const Op& op) override;
  void reactivate(const Linear& op) override { cpu::reactivate(op, context_); }
  void update(const Update& op) override { cpu::update(op, context_); }
  void refresh_weights(const Parameter& /*flat*/) override {}  // the working weights are the master weights
  void add_exactly(const ExactSum& op) override { cpu::add_exactly(op, context_); }
  void round_sums(const ExactSum& op) override { cpu::round_sums(op, context_); }

 private:
  DeviceTraits traits_;
  cpu::Context context_;
};

}  // namespace bert
