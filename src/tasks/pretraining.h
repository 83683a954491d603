// Masked tokens and the sentence task, on HDF5 shards. The ranks share the checks of the data.
#pragma once

#include <memory>

#include "config/config.h"
#include "data/dataset.h"
#include "train/task.h"

namespace bert {

std::shared_ptr<Task> open_pretraining(const World& world, const Config& config, const PhaseConfig& phase);

// Without a `task`, the model's family and these shards settle it.
Dataset open_shards(const World& world, const Config& config, const PhaseConfig& phase, const DataSource& source,
                    std::optional<SentenceTask> task);

}  // namespace bert
