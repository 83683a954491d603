// What every CUDA runtime entry point does around its own work.
#pragma once

#include <cuda_runtime_api.h>

#include <mutex>

#include "machine/streams.h"

namespace gpusim {

// cudaSuccess if the driver is new enough and shows a GPU.
cudaError_t driver_status();
cudaError_t& last_error();

template <class Body>
cudaError_t runtime_call(Body body) {
  const std::lock_guard lock(simulator_lock());
  const cudaError_t status = driver_status() != cudaSuccess ? driver_status() : body();
  if (status != cudaSuccess && status != cudaErrorNotReady) last_error() = status;
  return status;
}

template <class Body>
cudaError_t stream_call(cudaStream_t handle, Body body) {
  return runtime_call([&] {
    const StreamPtr stream = find_stream(handle);
    return stream ? body(stream) : cudaErrorInvalidResourceHandle;
  });
}

template <class T, class Value>
cudaError_t answer(T* out, Value value) {
  if (out == nullptr) return cudaErrorInvalidValue;
  *out = static_cast<T>(value);
  return cudaSuccess;
}

}  // namespace gpusim
