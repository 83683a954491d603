// Where a run's checkpoints lie under its output_dir. The config needs this too: a run that has checkpoints no longer
// needs its init_from.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "config/config.h"

namespace bert {

inline constexpr std::string_view kCheckpointPrefix = "global_step_";

struct CheckpointFolder {
  Path path;
  int64_t step = 0;
};

Path checkpoint_path(const Path& output_dir, int phase, int64_t step);
// Everything in the phase's folder. The folder need not exist.
std::vector<Path> list_phase_folder(const Path& output_dir, int phase);
// Oldest first.
std::vector<CheckpointFolder> list_checkpoints(const Path& output_dir, int phase);
bool has_checkpoints(const Config& config);

}  // namespace bert
