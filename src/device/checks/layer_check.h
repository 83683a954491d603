// The self-check at a run's own size. A kernel, a library or a compiler may go wrong at some sizes alone.
#pragma once

#include <optional>
#include <string>

#include "core/packed_batch.h"
#include "device/device.h"
#include "model/model_config.h"

namespace bert {

// On every rank's GPU, with its present tactics, runs one of each kind of `model`'s layers forward and backward on a
// micro-batch of this size. Compares every row of the results with the CPU's, and runs it again for the same bits. All
// ranks call it together, and get the first rank's fault that has one.
std::optional<std::string> find_layer_fault(const World& world, const Device& device, const ModelConfig& model,
                                            const MicroBatchCounts& size, int64_t full_length);

// The same, but a fault is thrown. It does nothing on the CPU.
void check_gpu_layer(const World& world, const Device& device, const ModelConfig& model, const MicroBatchCounts& size,
                     int64_t full_length);

}  // namespace bert
