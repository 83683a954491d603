// Masked tokens and the sentence task, on HDF5 shards. The ranks share the checks of the data.
#pragma once

#include <memory>

#include "config/config.h"
#include "train/task.h"

namespace bert {

std::shared_ptr<Task> open_pretraining(const World& world, const Config& config, const PhaseConfig& phase);

// Also settles the phase's `sentence_task: auto`, from the model and these shards.
Dataset open_shards(const World& world, const Config& config, PhaseConfig& phase, const DataSource& source);

}  // namespace bert
