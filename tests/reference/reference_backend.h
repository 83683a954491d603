// The back end that the others are tested against. It is slow, and written to be plainly right.
#pragma once

#include <cstdlib>

#include "backend/backend.h"

namespace bert::testing {

// The ops as their formulas read: scalar loops in fp64, on one thread. It reads `working` weights, which are fp64.
class ReferenceBackend final : public Backend {
 public:
  explicit ReferenceBackend(int64_t row_multiple = 1)
      : traits_{.description = "reference", .dtype = DType::f64, .row_multiple = row_multiple} {}

  const DeviceTraits& traits() const override { return traits_; }
  std::shared_ptr<void> allocate(int64_t bytes) override;
  void upload(const Tensor& destination, const void* source) override;
  void download(void* destination, const Tensor& source) override;
  void zero(const Tensor& tensor) override;
  void synchronize() override {}
  int64_t scratch_bytes(const ScratchShape& /*shape*/) const override { return 0; }
  void use_scratch(const Tensor& /*scratch*/) override {}
  void forward(const Op& op) override;
  void backward(const Op& op) override;
  void reactivate(const Linear& op) override;
  void update(const Update& op) override;
  void refresh_weights(const Parameter& flat) override;
  // The fixed-point sums are tested against their definition.
  void add_exactly(const ExactSum& /*op*/) override { std::abort(); }
  void round_sums(const ExactSum& /*op*/) override { std::abort(); }

 private:
  DeviceTraits traits_;
};

}  // namespace bert::testing
