// The runtime API: launches, memory, and streams under the order that `run` was given.
#include <cstdlib>
#include <string>

#include "selftest/support.h"

namespace {

__global__ void __launch_bounds__(256) add(int* value, int amount) {
  if (threadIdx.x == 0) *value += amount;
}

cudaError_t launch_status(dim3 grid, dim3 block, size_t shared, int* value) {
  add<<<grid, block, shared>>>(value, 1);
  return cudaGetLastError();
}

TEST(Runtime, IllegalLaunchSizesRunNothing) {
  const DeviceArray<int> value(1, 0);
  EXPECT_EQ(launch_status(0, 32, 0, value.get()), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch_status({1, 65536}, 32, 0, value.get()), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch_status(1, {1, 1, 65}, 0, value.get()), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch_status(1, {64, 32}, 0, value.get()), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch_status(1, 257, 0, value.get()), cudaErrorInvalidValue);
  EXPECT_CUDA(launch_status(1, 256, 0, value.get()));
  EXPECT_EQ(value.read()[0], 1);
}

TEST(Runtime, LargeSharedMemoryNeedsOptingIn) {
  const DeviceArray<int> value(1, 0);
  EXPECT_CUDA(launch_status(1, 1, 48 << 10, value.get()));
  EXPECT_EQ(launch_status(1, 1, (48 << 10) + 1, value.get()), cudaErrorInvalidValue);
  EXPECT_EQ(cudaFuncSetAttribute(add, cudaFuncAttributeMaxDynamicSharedMemorySize, 164 << 10), cudaErrorInvalidValue);
  EXPECT_EQ(cudaPeekAtLastError(), cudaErrorInvalidValue);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidValue);
  EXPECT_CUDA(cudaFuncSetAttribute(add, cudaFuncAttributeMaxDynamicSharedMemorySize, 163 << 10));
  EXPECT_CUDA(launch_status(1, 1, 163 << 10, value.get()));
  cudaFuncAttributes attributes;
  EXPECT_CUDA(cudaFuncGetAttributes(&attributes, add));
  EXPECT_EQ(attributes.maxDynamicSharedSizeBytes, 163 << 10);
  EXPECT_EQ(attributes.maxThreadsPerBlock, 256);
}

TEST(Runtime, MemoryRunsOut) {
  size_t free = 0, total = 0;
  EXPECT_CUDA(cudaMemGetInfo(&free, &total));
  EXPECT_EQ(total, size_t{40} << 30);
  void *all = nullptr, *more = nullptr;
  EXPECT_CUDA(cudaMalloc(&all, free));
  EXPECT_EQ(cudaMalloc(&more, 1), cudaErrorMemoryAllocation);
  EXPECT_STREQ(cudaGetErrorString(cudaPeekAtLastError()), "out of memory");
  EXPECT_CUDA(cudaFree(all));
  EXPECT_CUDA(cudaMalloc(&more, 1));
  EXPECT_CUDA(cudaFree(more));
  EXPECT_EQ(cudaFree(more), cudaErrorInvalidValue);
  EXPECT_STREQ(cudaGetErrorName(cudaGetLastError()), "cudaErrorInvalidValue");
}

TEST(Runtime, BadCopiesAreRefused) {
  const DeviceArray<int> device(4, 0);
  int host[5] = {};
  EXPECT_FAULT(cudaMemcpy(device.get(), device.get() + 1, 8, cudaMemcpyDeviceToDevice), "overlap");
  EXPECT_EQ(cudaMemcpy(device.get(), host, 20, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemcpy(host, device.get() + 4, 4, cudaMemcpyDefault), cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemcpy(host, device.get(), 4, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemset(device.get(), 0, 17), cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemset(host, 0, 4), cudaErrorInvalidValue);
  cudaGetLastError();
}

TEST(Runtime, EachGpuKeepsItsOwnMemoryAndStreams) {
  const DeviceArray<int> on_first(1, 0);
  const cudaStream_t first_stream = new_stream();
  EXPECT_CUDA(cudaSetDevice(1));
  EXPECT_FAULT((add<<<1, 1>>>(on_first.get(), 1)), "another GPU's memory");
  add<<<1, 1, 0, first_stream>>>(on_first.get(), 1);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidResourceHandle);
  EXPECT_EQ(cudaSetDevice(2), cudaErrorInvalidDevice);
  EXPECT_CUDA(cudaSetDevice(0));
  cudaGetLastError();
}

bool compute_first() { return std::getenv("GPUSIM_ORDER") == std::string("compute-first"); }

class Streams : public testing::Test {
 protected:
  void SetUp() override {
    EXPECT_CUDA(cudaMallocHost(&pinned, 2 * sizeof(int)));
    EXPECT_CUDA(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    pinned[0] = pinned[1] = -1;
  }
  void TearDown() override { EXPECT_CUDA(cudaFreeHost(pinned)); }

  void order(cudaStream_t first, cudaStream_t second) {
    EXPECT_CUDA(cudaEventRecord(event, first));
    EXPECT_CUDA(cudaStreamWaitEvent(second, event));
  }

  // Compute adds 1, the other stream copies the value out, and compute adds 10. Returns the copy.
  int copy_between_kernels(bool copy_waits, bool compute_waits) {
    EXPECT_CUDA(cudaMemsetAsync(value.get(), 0, 4, compute));
    EXPECT_CUDA(cudaStreamSynchronize(compute));
    add<<<1, 1, 0, compute>>>(value.get(), 1);
    if (copy_waits) order(compute, transfer);
    EXPECT_CUDA(cudaMemcpyAsync(pinned, value.get(), 4, cudaMemcpyDeviceToHost, transfer));
    if (compute_waits) order(transfer, compute);
    add<<<1, 1, 0, compute>>>(value.get(), 10);
    EXPECT_CUDA(cudaDeviceSynchronize());
    return pinned[0];
  }

  const cudaStream_t transfer = new_stream(), compute = new_stream();
  const DeviceArray<int> value{1, 0};
  int* pinned = nullptr;
  cudaEvent_t event = nullptr;
};

TEST_F(Streams, EachMissingWaitShowsUnderOneOrder) {
  EXPECT_EQ(copy_between_kernels(true, true), 1);
  EXPECT_EQ(copy_between_kernels(false, true), compute_first() ? 1 : 0);
  EXPECT_EQ(copy_between_kernels(true, false), compute_first() ? 11 : 1);
}

TEST_F(Streams, PinnedSourcesAreReadLateAndPageableOnesAtOnce) {
  int pageable = 0;
  for (int* source : {pinned, &pageable}) {
    *source = 1;
    EXPECT_CUDA(cudaMemcpyAsync(value.get(), source, 4, cudaMemcpyHostToDevice, transfer));
    *source = 2;
    int result = 0;  // a copy to pageable memory is complete when it returns
    EXPECT_CUDA(cudaMemcpyAsync(&result, value.get(), 4, cudaMemcpyDeviceToHost, transfer));
    EXPECT_EQ(result, source == pinned ? 2 : 1);
  }
}

TEST_F(Streams, PollingRunsNoFurtherThanItAsks) {
  add<<<1, 1, 0, compute>>>(pinned, 5);
  EXPECT_CUDA(cudaEventRecord(event, compute));
  add<<<1, 1, 0, compute>>>(pinned, 10);
  EXPECT_EQ(cudaEventQuery(event), cudaErrorNotReady);
  EXPECT_EQ(pinned[0], -1);
  EXPECT_CUDA(cudaEventQuery(event));
  EXPECT_EQ(pinned[0], 4);
  EXPECT_EQ(cudaStreamQuery(compute), cudaErrorNotReady);
  EXPECT_CUDA(cudaStreamQuery(compute));
  EXPECT_EQ(pinned[0], 14);
  EXPECT_CUDA(cudaGetLastError());
}

TEST_F(Streams, TheDefaultStreamWaitsForBlockingStreams) {
  cudaStream_t blocking = nullptr;
  EXPECT_CUDA(cudaStreamCreate(&blocking));
  add<<<1, 1, 0, blocking>>>(value.get(), 1);
  EXPECT_CUDA(cudaStreamDestroy(blocking));  // its work still runs
  EXPECT_EQ(value.read()[0], 1);
  EXPECT_EQ(cudaStreamQuery(blocking), cudaErrorInvalidResourceHandle);
  cudaGetLastError();
}

TEST_F(Streams, NonBlockingStreamsDoNotWaitForAStagedMemcpy) {
  for (int i = 0; i < 5; ++i) add<<<1, 1, 0, compute>>>(value.get(), 0);  // more than the default stream has run
  EXPECT_CUDA(cudaDeviceSynchronize());
  const int seven = 7;
  EXPECT_CUDA(cudaMemcpy(value.get(), &seven, 4, cudaMemcpyHostToDevice));
  EXPECT_CUDA(cudaMemcpyAsync(pinned, value.get(), 4, cudaMemcpyDeviceToHost, compute));
  EXPECT_CUDA(cudaStreamSynchronize(compute));
  EXPECT_EQ(pinned[0], compute_first() ? 0 : 7);
}

TEST_F(Streams, TimingNeedsFinishedTimedEvents) {
  cudaEvent_t start = nullptr, end = nullptr;
  EXPECT_CUDA(cudaEventCreate(&start));
  EXPECT_CUDA(cudaEventCreate(&end));
  EXPECT_CUDA(cudaEventRecord(start, compute));
  add<<<1, 1, 0, compute>>>(value.get(), 1);
  EXPECT_CUDA(cudaEventRecord(end, compute));
  EXPECT_CUDA(cudaEventRecord(event, compute));
  float milliseconds = -1;
  EXPECT_EQ(cudaEventElapsedTime(&milliseconds, start, end), cudaErrorNotReady);
  EXPECT_CUDA(cudaEventSynchronize(event));
  EXPECT_CUDA(cudaEventElapsedTime(&milliseconds, start, end));
  EXPECT_GT(milliseconds, 0);
  EXPECT_EQ(cudaEventElapsedTime(&milliseconds, start, event), cudaErrorInvalidResourceHandle);
  EXPECT_CUDA(cudaEventDestroy(end));
  EXPECT_EQ(cudaEventQuery(end), cudaErrorInvalidResourceHandle);
  cudaGetLastError();
}

TEST_F(Streams, PrioritiesAreClampedToTheirRange) {
  int least = 0, greatest = 0, priority = 0;
  EXPECT_CUDA(cudaDeviceGetStreamPriorityRange(&least, &greatest));
  cudaStream_t stream = nullptr;
  EXPECT_CUDA(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, greatest - 1));
  EXPECT_CUDA(cudaStreamGetPriority(stream, &priority));
  EXPECT_EQ(priority, greatest);
  EXPECT_LT(greatest, least);
}

}  // namespace
