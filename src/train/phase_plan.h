#pragma once

#include <functional>
#include <memory>

#include "config/config.h"
#include "kernels/tactics.h"
#include "train/task.h"

namespace bert {

// Called on all ranks.
using OpenTask = std::function<std::shared_ptr<Task>(const PhaseConfig&)>;

// A phase whose data has been checked, so that its length in steps is known.
struct PhasePlan {
  static PhasePlan open(const Config& config, const PhaseConfig& phase, const OpenTask& open_task);

  PhaseConfig config;
  std::shared_ptr<Task> task;
  ModelOptions model;  // limits.sequences is the micro-batch size
  Tactics tactics;
};

}  // namespace bert
