#pragma once

#include <memory>

#include "tasks/finetuning_task.h"
#include "tasks/squad_windows.h"

namespace bert {

// Reads the data, and gives the config's model a span head.
std::shared_ptr<Task> open_squad(Config& config, const SquadOptions& options);

}  // namespace bert
