// The settings with which a checkpoint's own run evaluated it, so that bert_model evaluate repeats that figure.
#pragma once

#include <optional>
#include <string>

#include "core/files.h"
#include "core/json.h"

namespace bert {

// Keys of a config, or none for a model that is not a checkpoint. Without `data` they include the run's eval_data.
// With it, they leave out what cannot hold for those shards.
Json evaluation_defaults(const Path& model, const std::optional<std::string>& data);

}  // namespace bert
