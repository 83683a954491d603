// Keeps a run from writing over files in its output_dir that are someone else's.
#pragma once

#include <vector>

#include "config/config.h"
#include "train/phase_plan.h"

namespace bert {

// Refuses a folder in which a name that the run will write is taken by a file that no run of ours wrote.
void require_own_folder(const Config& config, const std::vector<PhasePlan>& plans);

}  // namespace bert
