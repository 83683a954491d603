// Helpers for the simulator's own tests.
#pragma once

#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include <vector>

#define EXPECT_CUDA(call) EXPECT_EQ(call, cudaSuccess)

// The statement, and the work that it enqueues, must end the process with a fault that matches the pattern.
#define EXPECT_FAULT(statement, pattern) \
  EXPECT_EXIT(                           \
      {                                  \
        statement;                       \
        cudaDeviceSynchronize();         \
      },                                 \
      testing::ExitedWithCode(70), pattern)

template <class T>
class DeviceArray {
 public:
  // Left unwritten.
  explicit DeviceArray(size_t size) : size_(size) { EXPECT_CUDA(cudaMalloc(&data_, size * sizeof(T))); }
  explicit DeviceArray(const std::vector<T>& values) : DeviceArray(values.size()) {
    EXPECT_CUDA(cudaMemcpy(data_, values.data(), size_ * sizeof(T), cudaMemcpyHostToDevice));
    EXPECT_CUDA(cudaDeviceSynchronize());
  }
  DeviceArray(size_t size, T value) : DeviceArray(std::vector<T>(size, value)) {}
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFree(data_); }

  T* get() const { return data_; }

  std::vector<T> read() const {
    std::vector<T> values(size_);
    EXPECT_CUDA(cudaGetLastError());
    EXPECT_CUDA(cudaMemcpy(values.data(), data_, size_ * sizeof(T), cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  T* data_ = nullptr;
  size_t size_;
};

// {f(0), f(1)...}
template <class F>
auto tabulate(int size, F f) {
  std::vector<decltype(f(0))> values;
  values.reserve(size);
  for (int i = 0; i < size; ++i) values.push_back(f(i));
  return values;
}

inline int card_major() {
  int major = 0;
  EXPECT_CUDA(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  return major;
}

inline cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  EXPECT_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}
