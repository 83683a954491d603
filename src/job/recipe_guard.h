// Holds a launch to the recipe of the checkpoint that it starts from.
#pragma once

#include <string>
#include <vector>

#include "config/recipe.h"
#include "job/start_point.h"
#include "train/phase_plan.h"

namespace bert {

Recipe recipe_of(const Config& config, const PhasePlan& plan);

// `first` is the plan of the launch's first phase, or null if there is nothing to train. A change is refused, or only
// told of if it is accepted or begins a branch. Returns what a branch changes.
std::vector<std::string> require_same_recipe(const Config& config, const StartPoint& start, const PhasePlan* first,
                                             bool accepts_changes);

// Warns of changes to the phases that lie behind the start, which have no effect. All ranks call it.
void warn_of_changes_without_effect(const World& world, const Config& config, const StartPoint& start,
                                    const Workload& workload);

}  // namespace bert
