// --branch-from: a new run that begins as a copy of another run at one of its checkpoints. The parent is only read.
#pragma once

#include <optional>
#include <string>

#include "checkpoint/choice.h"
#include "checkpoint/run_record.h"
#include "job/start_point.h"

namespace bert {

// Refuses an output_dir that is the parent's. It comes before the lease, which would be a write there.
void require_folder_apart(const Config& config, const std::string& argument);

// The checkpoint that the argument names, once it is known to be sound and to have a place among the config's phases.
OwnCheckpoint find_branch_point(const Config& config, const std::string& argument, std::optional<int> only_phase);

// For an output_dir that has checkpoints. If it is a branch of that checkpoint, the same command resumes it, and this
// gives the step where it began. Any other run is refused.
RunStep require_same_branch(const Config& config, const std::string& argument);

// Copies the parent's metrics, events and checkpoint into output_dir, so that the branch never needs it again.
void copy_from_parent(const Config& config, const StartPoint& start);

}  // namespace bert
