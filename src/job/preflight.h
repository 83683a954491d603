// Checks of a job's surroundings that a real run and a dry run share.
#pragma once

#include "cluster/world.h"
#include "config/config.h"

namespace bert {

// Ranks on different hosts may see different files under the same names.
void require_same_config(const World& world, const Config& config);

// Returns output_dir, or the nearest folder above it that exists.
Path require_writable(const Path& output_dir);

// For a run whose checkpoints will hold weights that no text can be given to.
void warn_of_missing_tokenizer(const Config& config);

}  // namespace bert
