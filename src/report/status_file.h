// status.json tells job scripts and people whether a run is going, paused, finished or broken.
#pragma once

#include <cstdint>
#include <string>

#include "core/files.h"

namespace bert {

enum class RunState { running, paused, finished, diverged, failed };

// Replaces status.json. `cause` is a word for scripts that says why a run paused or failed.
void write_status(const Path& output_dir, RunState state, int phase, int64_t step, const std::string& reason,
                  const std::string& cause = "");
// The same for a run that this error ends.
void write_fault_status(const Path& output_dir, int phase, int64_t step, const std::exception& fault);

}  // namespace bert
