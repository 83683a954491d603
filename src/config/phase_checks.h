// Refuses a phase whose keys contradict each other, or do not suit the model or the device.
#pragma once

#include "config/config.h"

namespace bert {

// `phase` was read from `section`. This one needs nothing else of the config.
void check_phase(const Section& section, const PhaseConfig& phase);

// A model that has no head for a sentence task also settles the phase's as none.
void fit_phase_to_run(const Section& section, const Config& config, PhaseConfig& phase);

}  // namespace bert
