// One launch of a run, from finding its last checkpoint to recording why it ended.
#pragma once

#include <cstdint>
#include <optional>

#include "checkpoint/run_record.h"
#include "cluster/watchdog.h"
#include "cluster/world.h"
#include "job/start_point.h"
#include "train/phase_plan.h"

namespace bert {

// The command line's say over one invocation.
struct RunOptions : StartRequest {
  std::optional<int64_t> stop_after;
  std::optional<double> time_budget;  // in seconds after the process started
  bool check_finite = false;
  LaunchRecord launch;  // for run.json: the version, the commit and the command
};

// Starts or resumes the run in config.output_dir. All that can be checked is checked before anything is written.
void run_training(const World& world, Watchdog& watchdog, const Config& config, const RunOptions& options,
                  const Workload& workload);

}  // namespace bert
