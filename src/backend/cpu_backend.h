// The back end for CPUs. It hands each op to the kernels in kernels/cpu.
#pragma once

#include <unordered_map>

#include "backend/backend.h"
#include "kernels/cpu/kernels.h"

namespace bert {

// Runs every call at once, in host memory, in fp32 or bf16.
class CpuBackend final : public Backend {
 public:
  // Both refuse a precision that the CPU lacks.
  static void require_precision(Precision precision);
  static DeviceTraits default_traits(int threads, int64_t memory_bytes, Precision precision = Precision::fp32);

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
  void update(const Update& op) override;
  void refresh_weights(const Parameter& /*flat*/) override { packed_rows_.clear(); }
  void add_exactly(const ExactSum& op) override { cpu::add_exactly(op, context_); }
  void round_sums(const ExactSum& op) override { cpu::round_sums(op, context_); }

  // For counting a step's work: see cpu::Context.
  void run_loops_with(cpu::LoopRunner runner) { context_.run_loop = std::move(runner); }

 private:
  void pack_once(const Op& op);

  DeviceTraits traits_;
  cpu::Context context_;
  // The weights that have been packed since they last changed. Views of one address differ in their rows.
  std::unordered_map<const void*, int64_t> packed_rows_;
};

}  // namespace bert
