// bert_finetune's config, and the task that it names. docs/finetuning.md describes the keys.
#pragma once

#include <string>
#include <vector>

#include "tasks/finetuning_task.h"
#include "train/phase_plan.h"

namespace bert {

struct Finetuning {
  static Finetuning load(const Path& path, const std::vector<std::string>& overrides);
  // For --list-keys.
  static std::string list_keys();

  // Reads the data, on all ranks. This object must stay where it is from then on.
  Workload open(const World& world) const;

  Config config;
  OpenFinetuningTask open_task;
};

}  // namespace bert
