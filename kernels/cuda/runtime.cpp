// The CUDA runtime's calls, with their failures turned into errors that say what went wrong.
#include "kernels/cuda/runtime.h"

#include <string>

#include "core/exit_status.h"
#include "core/tensor.h"

namespace bert::cuda {

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or, if the error is caught, the next launch would be blamed for it
  throw Error(ExitStatus::failure, std::string("CUDA could not ") + action + ": " + cudaGetErrorString(status) + " (" +
                                       std::to_string(status) + ")");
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
    const auto in_mib = [](size_t count) {
      return std::to_string(ceil_div(static_cast<int64_t>(count), 1 << 20)) + " MiB";
    };
    throw Error(
        ExitStatus::bad_input,
        "the GPU has " + in_mib(free) + " free of " + in_mib(total) + ", and " + in_mib(bytes) +
            " more is needed. End the other programs that use it (nvidia-smi lists them), or lower micro_batch_size");
  }
  check(status, "allocate memory");
  return DeviceMemory(memory);
}

PinnedMemory allocate_pinned(int64_t bytes) {
  void* memory = nullptr;
  check(cudaMallocHost(&memory, bytes), "allocate pinned memory");
  return PinnedMemory(memory);
}

void record(const Event& event, cudaStream_t stream) { check(cudaEventRecord(event.get(), stream), "record an event"); }

void make_wait(cudaStream_t waiter, cudaEvent_t event) {
  check(cudaStreamWaitEvent(waiter, event, 0), "make a stream wait");
}

double seconds_between(const Event& start, const Event& end) {
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), "read a timer");
  return milliseconds / 1000.0;
}

void order_after(cudaStream_t waiter, cudaStream_t producer, const Event& event) {
  record(event, producer);
  make_wait(waiter, event.get());
}

}  // namespace bert::cuda
