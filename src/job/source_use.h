// Where a launch takes up each source of a mixture, and what it tells of their use.
#pragma once

#include "checkpoint/checkpoint_folder.h"
#include "train/phase_plan.h"

namespace bert {

// Where the plan's sources go on from a checkpoint of its phase, whose own sources may have been others.
SourcePlaces resumed_places(const PhasePlan& plan, const TrainerState& saved);

// For named sources: each one's share, and its tokens and passes by the phase's end, with a warning if those are many.
// Plain data gets only the warning. The phase stands at `places` after `step`. It reads the start of each source.
void tell_of_planned_use(const PhasePlan& plan, const SourcePlaces& places, int64_t step);
// For named sources: what each has served up to the state's step.
void tell_of_use_so_far(const PhasePlan& plan, const TrainerState& state);

// For the metrics of the step between two places. Empty unless the sources have names.
std::vector<SourceMetrics> use_between(const SourcePlaces& before, const SourcePlaces& after);

}  // namespace bert
