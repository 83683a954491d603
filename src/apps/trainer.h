// The command line that bert_pretrain and bert_finetune share.
#pragma once

#include <string>
#include <vector>

#include "train/phase_plan.h"

namespace bert {

struct Trainer {
  const char* name;
  const char* description;
  const char* example;
  // Before MPI starts. The config must last until the program ends.
  std::function<const Config&(const Path& path, const std::vector<std::string>& overrides, DataNeed)> load_config;
  // On all ranks, once the launch has been checked.
  std::function<Workload(const World&)> open_workload;
  std::function<std::string()> list_keys;
  bool can_generate_data = false;  // if so, it has --benchmark, and its workload has open_generated
};

// Returns the exit status.
int run_trainer(const Trainer& trainer, int argc, char** argv);

}  // namespace bert
