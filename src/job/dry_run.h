#pragma once

#include <optional>

#include "job/estimate/planned_machine.h"
#include "train/phase_plan.h"

namespace bert {

// The job that is being planned.
struct DryRunOptions {
  MachineRequest machine;
  std::optional<int> only_phase;
};

// Checks the config and the data, and prints what a run would need. It writes nothing, and needs no GPU.
// `open_generated` stands in for data that is not here. It is empty for a program that cannot do without.
void dry_run(const Config& config, const DryRunOptions& options, const OpenTask& open_task,
             const OpenTask& open_generated);

}  // namespace bert
