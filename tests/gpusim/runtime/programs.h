// The device code that a process has registered. Nothing is read or decoded until it is used.
#pragma once

#include <cuda_runtime_api.h>

#include <optional>

#include "engine/kernel.h"

namespace gpusim {

// A kernel as one GPU has it.
struct LoadedKernel {
  Kernel kernel;
  int ptx_generation;
  size_t max_dynamic_shared;
};

// Takes the address of a kernel's host stub. On failure, returns null and sets the status.
LoadedKernel* find_kernel(const void* host_function, cudaError_t& status);

// The device address of a __device__ or __constant__ variable, or 0.
uint64_t find_variable(const void* host_variable);

}  // namespace gpusim
