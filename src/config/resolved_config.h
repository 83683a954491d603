// A run's config with nothing left to overrides, defaults, other config files or the working folder.
#pragma once

#include "config/config.h"

namespace bert {

// Every key that has a value, laid out as in a config file. Saved as one, it gives the same Config.
Json resolved_config(const Config& config);

// Where a dotted key, such as optimizer.beta1, lies in such a config.
Json::json_pointer pointer_to_key(std::string name);

// The keys of one phase in such a config, or nothing if it has no such phase.
Json phase_in(const Json& resolved, int phase);

}  // namespace bert
