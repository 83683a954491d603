#pragma once

#include "backend/backend.h"
#include "kernels/cpu/kernels.h"

namespace bert {

// Runs every call at once, in host memory and in fp32.
class CpuBackend final : public Backend {
 public:
  static DeviceTraits default_traits(int threads, int64_t memory_bytes);

  // With `reproducible`, no result depends on `threads`. Both are settings of the whole process.
  CpuBackend(int threads, DeviceTraits traits, bool reproducible = false);

  const DeviceTraits& traits() const override { return traits_; }
  std::shared_ptr<void> allocate(int64_t bytes) override;
  void upload(const Tensor& destination, const void* source) override;
  void download(void* destination, const Tensor& source) override;
  void zero(const Tensor& tensor) override { cpu::zero(tensor); }
  void synchronize() override {}
  int64_t scratch_bytes(const ScratchShape& shape) const override { return cpu::scratch_bytes(shape); }
  void use_scratch(const Tensor& scratch) override { scratch_ = {scratch}; }
  void forward(const Op& op) override;
  void backward(const Op& op) override;
  void reactivate(const Linear& op) override { cpu::reactivate(op); }
  void update(const Update& op) override { cpu::update(op); }
  void refresh_weights(const Parameter& /*flat*/) override {}  // the working weights are the master weights
  void add_exactly(const ExactSum& op) override { cpu::add_exactly(op); }
  void round_sums(const ExactSum& op) override { cpu::round_sums(op); }

 private:
  DeviceTraits traits_;
  cpu::Scratch scratch_;
};

}  // namespace bert
