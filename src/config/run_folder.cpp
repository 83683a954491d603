#include "config/run_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "core/folders.h"

namespace bert {
namespace {

Path phase_folder(const Path& output_dir, int phase) {
  return output_dir / "checkpoints" / fmt::format("phase-{}", phase);
}

}  // namespace

Path checkpoint_path(const Path& output_dir, int phase, int64_t step) {
  return phase_folder(output_dir, phase) / fmt::format("{}{}", kCheckpointPrefix, step);
}

std::vector<Path> list_phase_folder(const Path& output_dir, int phase) {
  return list_folder(phase_folder(output_dir, phase));
}

std::vector<CheckpointFolder> list_checkpoints(const Path& output_dir, int phase) {
  std::vector<CheckpointFolder> found;
  for (const Path& path : list_phase_folder(output_dir, phase)) {
    const std::string name = path.filename().string();
    if (!name.starts_with(kCheckpointPrefix)) continue;
    int64_t step = -1;
    std::from_chars(name.data() + kCheckpointPrefix.size(), name.data() + name.size(), step);
    if (step >= 0 && path == checkpoint_path(output_dir, phase, step)) found.push_back({path, step});
  }
  std::ranges::sort(found, {}, &CheckpointFolder::step);
  return found;
}

bool has_checkpoints(const Config& config) {
  return std::ranges::any_of(config.phases, [&](const PhaseConfig& phase) {
    return !list_checkpoints(config.output_dir, phase.number).empty();
  });
}

}  // namespace bert
