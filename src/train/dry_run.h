#pragma once

#include <optional>

#include "dist/world.h"
#include "train/config.h"

namespace bert {

// The job that is being planned.
struct DryRunOptions {
  std::optional<int> ranks;
  std::optional<int64_t> gpu_memory_bytes;
  std::optional<int> only_phase;
};

// Checks the config and the data, and prints what a run would need. It writes nothing, and needs no GPU.
void dry_run(const World& world, const Config& config, const DryRunOptions& options);

}  // namespace bert
