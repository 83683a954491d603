// What a phase will do: its config, together with all that depends on its data and on the device.
#pragma once

#include <functional>
#include <memory>

#include "config/config.h"
#include "data/mixture_forecast.h"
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
  Path final_model;         // where the task puts it. Empty if it is just the last checkpoint
};

struct PhasePlan {
  // All ranks call it. The config must outlive the plan.
  static PhasePlan open(const World& world, const Config& config, const PhaseConfig& phase,
                        const ModelDefinition& model, const OpenTask& open_task);
  // The same on generated rows. They have no epochs, so a phase that is measured in those keeps 0 steps.
  static PhasePlan open_generated(const World& world, const Config& config, const PhaseConfig& phase,
                                  const Workload& workload);

  MixtureForecast forecast() const { return {task->training_data(), order_key}; }
  // Once the micro-batch size is settled.
  StepRules step_rules(bool reproducible) const {
    return {{options.limits.largest(), reproducible}, SequenceCost(model)};
  }

  const PhaseConfig& config;
  ModelDefinition model;  // as this phase computes it
  std::shared_ptr<Task> task;
  uint64_t order_key = 0;  // of its streams
  Schedule schedule;       // the config's, in steps where that gives epochs or tokens
  BatchSchedule batches;   // likewise
  ModelOptions options;    // its limits have the micro-batch size, which plan_memory() settles
  Tactics tactics;
};

// The workload's model, as the phase with this number computes it.
ModelDefinition model_in_phase(const Config& config, int phase, const ModelDefinition& model);

}  // namespace bert
