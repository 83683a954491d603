// A run's config with nothing left to overrides, defaults, other config files or the working folder.
#pragma once

#include "config/config.h"

namespace bert {

// Every key that has a value, laid out as in a config file. Saved as one, it gives the same Config.
Json resolved_config(const Config& config);

// The keys of one phase in such a config, or nothing if it has no such phase.
Json phase_in(const Json& resolved, int phase);

}  // namespace bert
