// What a phase will do: its config, together with all that depends on its data and on the device.
#pragma once

#include <functional>
#include <memory>

#include "config/config.h"
#include "kernels/tactics.h"
#include "train/task.h"

namespace bert {

// Called on all ranks.
using OpenTask = std::function<std::shared_ptr<Task>(const PhaseConfig&)>;

// What a program trains. It is all that bert_pretrain and bert_finetune tell a job, beside the config.
struct Workload {
  ModelDefinition model;
  OpenTask open_task;
  OpenTask open_generated;  // stands in for a phase's data, or is empty if the task cannot do without
};

struct PhasePlan {
  // The arguments must outlive the plan.
  static PhasePlan open(const Config& config, const PhaseConfig& phase, const ModelDefinition& model,
                        const OpenTask& open_task);

  const PhaseConfig& config;
  const ModelDefinition& model;
  std::shared_ptr<Task> task;
  Schedule schedule;     // the config's, with its steps counted if that gives epochs
  ModelOptions options;  // limits.sequences is the micro-batch size, which plan_memory() settles
  Tactics tactics;
};

}  // namespace bert
