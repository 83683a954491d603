#include "kernels/cuda/runtime.h"

#include <algorithm>

#include "core/errors.h"
#include "core/text.h"
#include "kernels/cuda/kernels.h"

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

void* Context::take(int64_t bytes) const {
  if (bytes > scratch.bytes())
    fail("an op needs {} bytes of working space, and {} were planned", bytes, scratch.bytes());
  return scratch.data;
}

void zero(const Tensor& tensor, const Context& context) {
  if (tensor.size() > 0) check(cudaMemsetAsync(tensor.data, 0, tensor.bytes(), context.stream), "clear memory");
}

int64_t scratch_bytes(const ScratchShape& shape, const Context& context) {
  if (shape.hidden > kMaxHidden) {
    reject("hidden_size is {}, and the GPU kernels take up to {}. Lower it, or pass device=cpu", shape.hidden,
           kMaxHidden);
  }
  const int64_t head_size = shape.hidden / shape.heads;
  if (const int64_t most = max_head_size(context); head_size > most) {
    reject(
        "each head has {} channels, and on this GPU the kernels take up to {}. Raise num_attention_heads, or pass "
        "device=cpu",
        head_size, most);
  }
  const int64_t widest = round_up(std::max(shape.widest_linear, shape.classes), 8);
  const int64_t per_row = shape.rows * std::max<int64_t>(shape.heads, 2);  // attention's sums, or the rows' losses
  return std::max({kPartialSums, widest, per_row}) * int64_t{sizeof(float)};
}

}  // namespace bert::cuda
