#include "config/run_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "core/folders.h"

namespace bert {
namespace {

constexpr std::string_view kCheckpointsName = "checkpoints";
constexpr std::string_view kPhasePrefix = "phase-";

Path phase_folder(const Path& output_dir, int phase) {
  return checkpoints_folder(output_dir) / fmt::format("{}{}", kPhasePrefix, phase);
}

// -1 if the name has none.
int64_t number_after(std::string_view prefix, const Path& path) {
  const std::string name = path.filename().string();
  int64_t number = -1;
  if (name.starts_with(prefix)) std::from_chars(name.data() + prefix.size(), name.data() + name.size(), number);
  return number;
}

}  // namespace

Path checkpoints_folder(const Path& output_dir) { return output_dir / kCheckpointsName; }

Path checkpoint_path(const Path& output_dir, int phase, int64_t step) {
  return phase_folder(output_dir, phase) / fmt::format("{}{}", kCheckpointPrefix, step);
}

std::vector<Path> list_phase_folder(const Path& output_dir, int phase) {
  return list_folder(phase_folder(output_dir, phase));
}

std::vector<CheckpointFolder> list_checkpoints(const Path& output_dir, int phase) {
  std::vector<CheckpointFolder> found;
  for (const Path& path : list_phase_folder(output_dir, phase)) {
    const int64_t step = number_after(kCheckpointPrefix, path);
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

int last_saved_phase(const Path& output_dir) {
  constexpr int64_t kMostPhases = 100'000;  // more than a config can hold
  int64_t last = 0;
  for (const Path& path : list_folder(checkpoints_folder(output_dir))) {
    if (const int64_t phase = number_after(kPhasePrefix, path); phase <= kMostPhases) last = std::max(last, phase);
  }
  return static_cast<int>(last);
}

std::optional<Path> run_of(const Path& checkpoint) {
  // First as it is written, since a checkpoint may have been moved to another disk and linked to.
  const Path written = (std::filesystem::absolute(checkpoint) / "").lexically_normal().parent_path();
  for (const Path& path : {written, std::filesystem::weakly_canonical(written)}) {
    Path folder = path.parent_path();
    if (number_after(kPhasePrefix, folder) > 0) folder = folder.parent_path();
    if (folder.filename() == kCheckpointsName) return folder.parent_path();
  }
  return std::nullopt;
}

}  // namespace bert
