// Masked tokens and the sentence task, on HDF5 shards.
#pragma once

#include <memory>

#include "config/config.h"
#include "train/task.h"

namespace bert {

// The config must outlive the task.
std::shared_ptr<Task> open_pretraining(const World& world, const Config& config, const PhaseConfig& phase);

}  // namespace bert
