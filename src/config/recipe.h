#pragma once

#include <map>
#include <string>
#include <vector>

#include "config/config.h"

namespace bert {

// The settings that decide what is learned, as text by dotted key.
using Recipe = std::map<std::string, std::string>;

// What must hold from one phase to the next: the model and its vocabulary.
Recipe model_recipe(const Config& config);
// That, and all else that decides what one phase learns.
Recipe phase_recipe(const Config& config, const PhaseConfig& phase, const std::string& data_fingerprint);

// Whether `saved` has the phase's number of steps or epochs.
bool has_same_length(const Recipe& saved, const PhaseConfig& phase);
// "key: old -> new" for each key of `current` that `saved` has another value for.
std::vector<std::string> differences(const Recipe& saved, const Recipe& current);

}  // namespace bert
