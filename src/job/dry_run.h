// --dry-run: finds a launch's mistakes, and estimates its memory and time, before the job waits in a queue.
#pragma once

#include "job/estimate/planned_machine.h"
#include "job/start_point.h"
#include "train/phase_plan.h"

namespace bert {

// The job that is being planned.
struct DryRunOptions {
  MachineRequest machine;
  StartRequest start;
};

// Checks the config and the data, and prints what a run would need. It writes nothing, and needs no GPU.
void dry_run(const Config& config, const DryRunOptions& options, const Workload& workload);

}  // namespace bert
