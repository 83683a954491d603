// Are these ranks and devices working together? All ranks call these together, and the findings are logged.
#pragma once

#include "device/device.h"
#include "model/model_config.h"

namespace bert {

// A line for each rank: its host, GPU and cores.
void show_rank_map(const World& world, const Device& device);

// Sums known values as gradients are summed, and throws if any comes out wrong. Returns the bytes per second that each
// rank sent, or 0 for a lone rank.
double try_all_reduce(const World& world, const Device& device);

// Each GPU against the CPU, on a small model with `model`'s head size and kinds of layer. Does nothing on the CPU.
void check_gpu_ops(const World& world, const Device& device, const ModelConfig& model);

// FLOP/s of a dense layer's product, by rank.
std::vector<double> measure_products(const World& world, const Device& device);

}  // namespace bert
