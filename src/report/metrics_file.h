// Keeps metrics.jsonl true after a resume, which does the steps since the last checkpoint again.
#pragma once

#include "checkpoint/checkpoint_folder.h"

namespace bert {

// Rids metrics.jsonl of this phase's records after `start`, and of a line that a kill cut short. Returns `path`.
// It reads from the end, so a late resume takes no longer than an early one, and holds only a piece at a time.
Path rewind_metrics(const Path& path, const TrainerState& start);

}  // namespace bert
