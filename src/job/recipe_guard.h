// Holds a launch to the recipe of the checkpoint that it starts from.
#pragma once

#include "config/recipe.h"
#include "job/start_point.h"
#include "train/phase_plan.h"

namespace bert {

Recipe recipe_of(const Config& config, const PhasePlan& plan);

// `first` is the plan of the launch's first phase. A change is refused, or only warned of if it is accepted.
void require_same_recipe(const Config& config, const StartPoint& start, const PhasePlan& first, bool accepts_changes);

// For a launch that finds its last phase finished.
void warn_of_changes_without_effect(const Config& config, const TrainerState& saved, const ModelDefinition& model);

}  // namespace bert
