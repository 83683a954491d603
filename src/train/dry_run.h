#pragma once

#include <optional>

#include "train/phase_plan.h"

namespace bert {

// The job that is being planned.
struct DryRunOptions {
  std::optional<int> ranks;
  std::optional<int64_t> gpu_memory_bytes;
  std::optional<int> only_phase;
};

// Checks the config and the data, and prints what a run would need. It writes nothing, and needs no GPU.
void dry_run(const Config& config, const DryRunOptions& options, const OpenTask& open_task);

}  // namespace bert
