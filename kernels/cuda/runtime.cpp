#include "kernels/cuda/runtime.h"

#include "core/errors.h"
#include "core/text.h"

namespace bert::cuda {

void check(cudaError_t status, const char* action) {
  if (status != cudaSuccess) fail("CUDA could not {}: {} ({})", action, cudaGetErrorString(status), int{status});
}

Stream make_stream(Priority priority) {
  int lowest = 0;
  int highest = 0;
  check(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "read the streams' priorities");
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority == Priority::high ? highest : lowest),
        "create a stream");
  return Stream(stream);
}

Event make_event(Timing timing) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, timing == Timing::on ? cudaEventDefault : cudaEventDisableTiming),
        "create an event");
  return Event(event);
}

DeviceMemory allocate(int64_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();  // or the next launch would be blamed for it
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "read the free memory");
    reject(
        "the GPU has {} free of {}, and {} more is needed. End the other programs that use it (nvidia-smi lists "
        "them), or lower micro_batch_size",
        format_bytes(narrow<int64_t>(free)), format_bytes(narrow<int64_t>(total)), format_bytes(bytes));
  }
  check(status, "allocate memory");
  return DeviceMemory(memory);
}

PinnedMemory allocate_pinned(int64_t bytes) {
  void* memory = nullptr;
  check(cudaMallocHost(&memory, bytes), "allocate pinned memory");
  return PinnedMemory(memory);
}

void order_after(cudaStream_t waiter, cudaStream_t producer, const Event& event) {
  check(cudaEventRecord(event.get(), producer), "record an event");
  check(cudaStreamWaitEvent(waiter, event.get(), 0), "make a stream wait");
}

}  // namespace bert::cuda
