// The interface between the model and the hardware. The model lists ops, and a Backend runs them on a CPU or a GPU.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>

#include "backend/device_timer.h"
#include "backend/precision.h"
#include "kernels/ops.h"

namespace bert {

class Tunable;

using Op = std::variant<Embed, Linear, Attention, AddNorm, ResidualNorm, Gate, MeanRows, GatherRows, Classify, Drop,
                        SpanLoss, SquaredError, SigmoidLoss>;

// What planning needs to know about a device.
struct DeviceTraits {
  std::string description;
  Precision precision = Precision::fp32;
  DType dtype = DType::f32;       // of activations and working weights
  int64_t row_multiple = 1;       // row counts are rounded up to this
  int64_t memory_bytes = 0;       // this rank's share of the total, never of what is free
  int64_t full_speed_tokens = 0;  // a larger micro-batch is no faster per token
  bool recompute_gelu = false;    // backward finds a layer's activated values and pre-norms again, to save their memory
  bool is_host = false;           // its memory is the host's, and calls have finished when they return
  double peak_flops = 0;          // the maker's figure for dense products in this precision; 0 if unknown
  int generation = 0;             // a GPU's, such as 80 for sm_80; 0 on any other device
  int max_shared_bytes = 0;       // the shared memory that one of a GPU's blocks may have
  bool uses_cudnn = false;        // attention is handed to cuDNN
  bool packs_weights = false;     // the working weights are Parameter::packed, and there is no plain copy
};

// A device that runs ops. Calls take effect in order, but may return before they have: only download() and
// synchronize() wait. Tensors live in the device's memory, which host code must not touch.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  virtual const DeviceTraits& traits() const = 0;

  // Aligned to 256 bytes, with undefined contents.
  virtual std::shared_ptr<void> allocate(int64_t bytes) = 0;
  // `source` may be reused as soon as this returns.
  virtual void upload(const Tensor& destination, const void* source) = 0;
  virtual void download(void* destination, const Tensor& source) = 0;
  virtual void zero(const Tensor& tensor) = 0;
  virtual void synchronize() = 0;

  // The working space that ops up to this shape need.
  virtual int64_t scratch_bytes(const ScratchShape& shape) const = 0;
  // Working space for the ops that follow.
  virtual void use_scratch(const Tensor& scratch) = 0;

  virtual void forward(const Op& op) = 0;
  virtual void backward(const Op& op) = 0;
  // Writes op.output.value again from op.pre_activation.
  virtual void reactivate(const Linear& op) = 0;
  virtual void update(const Update& op) = 0;
  // Brings the working weights in line after the master weights were loaded.
  virtual void refresh_weights(const Parameter& flat) = 0;
  // Adds the gradient to the sums, and clears it.
  virtual void add_exactly(const ExactSum& op) = 0;
  // Writes the sums to the gradient, or NaN if a term was out of range.
  virtual void round_sums(const ExactSum& op) = 0;

  // It must not outlive the back end.
  virtual std::unique_ptr<DeviceTimer> make_timer() { return std::make_unique<HostTimer>(); }
  // Null if the device has only one way to run each op.
  virtual Tunable* tunable() { return nullptr; }

  // Nested, named spans of time, for a profiler.
  virtual void begin_range(const char* /*name*/) {}
  virtual void end_range() {}
};

// Names the work that is queued during its lifetime, for a profiler.
class ProfiledRange {
 public:
  ProfiledRange(Backend& backend, const char* name) : backend_(backend) { backend.begin_range(name); }
  ProfiledRange(const ProfiledRange&) = delete;
  ProfiledRange& operator=(const ProfiledRange&) = delete;
  ~ProfiledRange() { backend_.end_range(); }

 private:
  Backend& backend_;
};

}  // namespace bert
