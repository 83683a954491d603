// Copies between the host and the GPU. They go through pinned memory, and take effect in the order of the compute
// stream.
#pragma once

#include <array>
#include <functional>

#include "core/tensor.h"
#include "kernels/cuda/runtime.h"

namespace bert {

class CudaTransfers {
 public:
  using Await = std::function<void(const cuda::Event&)>;

  CudaTransfers(cudaStream_t compute, Await await);

  // The bytes cross the bus at once, on a stream of their own, while earlier work still computes. Only the last hop,
  // within the GPU, waits its turn.
  void upload(const Tensor& destination, const void* source);
  void download(void* destination, const Tensor& source);

 private:
  // A micro-batch takes ten slots, so the host can run several micro-batches ahead of the GPU.
  static constexpr int64_t kSlots = 64;
  static constexpr int64_t kSlotBytes = 256 << 10;
  static constexpr int64_t kDownloadBytes = 4 << 20;

  cudaStream_t compute_;
  Await await_;
  cuda::Stream copy_ = cuda::make_stream();
  cuda::Event arrived_ = cuda::make_event();
  cuda::PinnedMemory host_slots_ = cuda::allocate_pinned(kSlots * kSlotBytes);
  cuda::DeviceMemory device_slots_ = cuda::allocate(kSlots * kSlotBytes);
  std::array<cuda::Event, kSlots> slot_free_;
  int64_t uploads_ = 0;
  cuda::PinnedMemory download_buffer_ = cuda::allocate_pinned(kDownloadBytes);
};

}  // namespace bert
