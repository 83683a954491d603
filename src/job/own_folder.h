// Keeps a run from writing over files in its output_dir that are someone else's.
#pragma once

#include <vector>

#include "config/config.h"
#include "train/phase_plan.h"

namespace bert {

// Whether the name of one of the files in output_dir is taken by a file that no run of ours wrote.
bool is_anothers_file(const Path& path);

// Refuses a folder in which a name that the run will write is taken by a file that no run of ours wrote.
void require_own_folder(const Config& config, const std::vector<PhasePlan>& plans);

}  // namespace bert
