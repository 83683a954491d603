// bert_finetune's config, and the task that it names. docs/finetuning.md describes the keys.
#pragma once

#include <variant>

#include "tasks/classification.h"
#include "tasks/squad.h"

namespace bert {

struct Finetuning {
  static Finetuning load(const Path& path, const std::vector<std::string>& overrides);

  // Reads the data and completes `config`, which must stay where it is from then on.
  std::shared_ptr<Task> open_task();

  Config config;
  std::variant<SquadOptions, ClassificationOptions> options;
};

}  // namespace bert
