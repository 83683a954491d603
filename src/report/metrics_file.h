// Keeps metrics.jsonl true after a resume, which does the steps since the last checkpoint again, and in a branch.
#pragma once

#include "checkpoint/checkpoint_folder.h"

namespace bert {

inline constexpr const char* kMetricsFile = "metrics.jsonl";

// Rids metrics.jsonl of this phase's records after `start`, and of a line that a kill cut short. Returns `path`.
// It reads from the end, so a late resume takes no longer than an early one, and holds only a piece at a time.
Path rewind_metrics(const Path& path, const TrainerState& start);

// Writes the records of another run's file up to and including this step. That run may be going on.
void copy_metrics(const Path& from, const Path& to, RunStep last);

// The learning rate that the file has for this step.
std::optional<double> recorded_rate(const Path& path, RunStep step);

}  // namespace bert
