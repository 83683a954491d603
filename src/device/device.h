// Opens what a rank computes on, the CPU or one GPU, together with the means to sum gradients there.
#pragma once

#include <memory>
#include <optional>

#include "backend/attention_shape.h"
#include "backend/backend.h"
#include "backend/precision.h"
#include "cluster/world.h"
#include "device/communicator.h"

namespace bert {

// What the config asks for. An absent value is `auto`.
struct DeviceRequest {
  enum class Kind { cpu, cuda };

  std::optional<Kind> kind;
  std::optional<Precision> precision;
  std::optional<int> threads;
  bool cudnn_attention = false;
  bool reproducible = false;
  DType reduction = DType::f32;   // what gradients cross the network as: f32 or bf16
  bool tries_nccl_alone = false;  // a lone GPU has no need of it
  double timeout_seconds = 600;
};

struct Device {
  std::unique_ptr<Backend> backend;
  std::unique_ptr<Communicator> communicator;  // destroyed first: it may use the back end
  std::string gpu;                             // which one this rank has; empty on the CPU
  bool is_underused = false;                   // a warning has said that GPUs or cores are left idle
  bool draws_own_masks = false;                // attention's dropout differs from the CPU's
  DType wire = DType::f32;                     // what the communicator's fp32 sums cross the network as
};

// All ranks settle the request together, and log the result.
Device open_device(const World& world, const DeviceRequest& request, const AttentionShape& attention);

}  // namespace bert
