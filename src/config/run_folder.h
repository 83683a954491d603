// Where a run's checkpoints lie under its output_dir. The config needs this too: a run that has checkpoints no longer
// needs its init_from.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "config/config.h"

namespace bert {

inline constexpr std::string_view kCheckpointPrefix = "global_step_";

// A step of a run. Steps count from each phase's start.
struct RunStep {
  auto operator<=>(const RunStep&) const = default;

  int phase = 0;
  int64_t step = 0;
};

struct CheckpointFolder {
  Path path;
  int64_t step = 0;
};

Path checkpoints_folder(const Path& output_dir);
Path checkpoint_path(const Path& output_dir, int phase, int64_t step);
// Everything in the phase's folder. The folder need not exist.
std::vector<Path> list_phase_folder(const Path& output_dir, int phase);
// Oldest first.
std::vector<CheckpointFolder> list_checkpoints(const Path& output_dir, int phase);
bool has_checkpoints(const Config& config);
// The highest number among the phases' folders, or 0. It needs no config.
int last_saved_phase(const Path& output_dir);
// The output_dir that a checkpoint, or a link to one, lies in.
std::optional<Path> run_of(const Path& checkpoint);

}  // namespace bert
