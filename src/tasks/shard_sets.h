// Opens the shards that train_data or eval_data names. The ranks share the checks.
#pragma once

#include <optional>
#include <vector>

#include "cluster/world.h"
#include "config/config.h"
#include "data/dataset.h"

namespace bert {

// A dataset for each of data.sets(), all with one sentence task. Without a `task`, the model's family and all these
// shards settle it.
std::vector<Dataset> open_shards(const World& world, const Config& config, const PhaseConfig& phase,
                                 const DataSource& data, std::optional<SentenceTask> task);

}  // namespace bert
