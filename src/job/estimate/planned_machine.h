// The machine that a dry run plans for, which need not be the one that it runs on.
#pragma once

#include <optional>
#include <string>

#include "job/estimate/gpu_speed.h"

namespace bert {

// What the command line says of it.
struct MachineRequest {
  std::optional<int> ranks;
  std::optional<std::string> gpu;  // a card's name, as typed
  std::optional<int64_t> gpu_memory_bytes;
  std::optional<double> bus_gb_per_second;
};

struct PlannedMachine {
  // Logs what it had to assume.
  static PlannedMachine choose(const Config& config, const MachineRequest& request);

  // An estimate. `row` is the mean of the phase's sequences.
  double step_seconds(const Config& config, const PhasePlan& plan, const WorkCounts& row) const;

  DeviceTraits traits;
  int ranks = 1;
  std::optional<GpuCluster> gpus;  // absent on the CPU
  double cpu_flops = 0;            // of all ranks
  std::string assumption;          // that its estimates rest on
};

}  // namespace bert
