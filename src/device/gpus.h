// The only way from the rest of the program to CUDA and NCCL: gpus_cuda.cpp, or gpus_absent.cpp in a build without
// them.
#pragma once

#include <string>

#include "device/device.h"
#include "device/gpu_choice.h"

namespace bert {

// Two lines for --version. It needs no driver.
std::string gpu_library_versions();

// Fills `gpus`, or else `problem`.
void find_gpus(GpuReport& report);

// One GPU of this process alone. `index` is into find_gpus()'s list.
std::unique_ptr<Backend> open_lone_gpu(int index, Precision precision);

// All ranks call this together.
Device open_gpu(const World& world, const GpuChoice& choice, const DeviceRequest& request,
                const AttentionShape& attention);

}  // namespace bert
