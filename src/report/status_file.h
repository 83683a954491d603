// status.json tells job scripts and people whether a run is going, paused, finished or broken.
#pragma once

#include <cstdint>
#include <string>

#include "core/files.h"

namespace bert {

enum class RunState { running, paused, finished, diverged, failed };

// Replaces status.json. `cause` is a word for scripts that says why a run paused.
void write_status(const Path& output_dir, RunState state, int phase, int64_t step, const std::string& reason,
                  const std::string& cause = "");

}  // namespace bert
