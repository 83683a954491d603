#include "checkpoint/choice.h"

#include <algorithm>
#include <ranges>

#include "core/folders.h"
#include "core/log.h"
#include "core/optional_reads.h"

namespace bert {
namespace {

// scp -r, and other tools that follow links, turn one into a second copy of its checkpoint.
bool is_second_copy(const Path& folder) {
  const auto state = unless_bad_input([&] { return std::optional(TrainerState::read(folder)); });
  if (!state) return false;
  const Path original = checkpoint_path(folder.parent_path().parent_path(), state->phase, state->step);
  return !lies_within(original, folder) && std::ranges::all_of(relative_files_in(folder), [&](const Path& file) {
    return is_file(folder / file) && is_file(original / file) &&
           checksum_of_file(folder / file) == checksum_of_file(original / file);
  });
}

// The link is relative, so that the run's folder may move, and is replaced in one step.
void point_link(const Path& link, const std::optional<Path>& checkpoint) {
  if (is_present(link) && !is_link(link)) {
    if (!is_second_copy(link))
      return log::warn("{} is not a link, so it does not follow the run. Move it away", link.string());
    const Path copy = clear_aside_path(link);
    move_path(link, copy);
    discard(copy);
  }
  if (!checkpoint) {
    std::filesystem::remove(link);
    return;
  }
  const Path target = checkpoint->parent_path().filename() / checkpoint->filename();
  if (is_link(link) && std::filesystem::read_symlink(link) == target) return;
  const Path aside = clear_aside_path(link);
  std::filesystem::create_directory_symlink(target, aside);
  std::filesystem::rename(aside, link);
}

}  // namespace

std::vector<OwnCheckpoint> own_checkpoints(const Path& output_dir, int phase, int64_t last_step) {
  std::vector<OwnCheckpoint> ours;
  for (const CheckpointFolder& folder : list_checkpoints(output_dir, phase)) {
    if (folder.step > last_step) continue;
    const auto state = unless_bad_input([&] { return std::optional(TrainerState::read(folder.path)); });
    if (state && state->phase == phase && state->step == folder.step) ours.push_back({folder.path, *state});
  }
  return ours;
}

const OwnCheckpoint* best_on(std::span<const OwnCheckpoint> checkpoints, const std::string& held_out) {
  const OwnCheckpoint* best = nullptr;
  for (const OwnCheckpoint& checkpoint : checkpoints) {
    const TrainerState& state = checkpoint.state;
    // An early checkpoint does not say what it was measured on, and is taken to have had the same.
    if (!state.rank() || (!state.held_out.empty() && state.held_out != held_out)) continue;
    if (best == nullptr || state.rank() < best->state.rank()) best = &checkpoint;
  }
  return best;
}

NotableCheckpoints NotableCheckpoints::of(const Path& output_dir, RunStep stands) {
  NotableCheckpoints notable;
  for (int phase = last_saved_phase(output_dir); phase > 0 && !notable.best; --phase) {
    const std::vector<OwnCheckpoint> ours =
        phase == stands.phase ? own_checkpoints(output_dir, phase, stands.step) : own_checkpoints(output_dir, phase);
    for (const OwnCheckpoint& checkpoint : std::views::reverse(ours)) {
      if (!notable.latest) notable.latest = checkpoint.path;
      if (!checkpoint.state.rank()) continue;
      notable.best = best_on(ours, checkpoint.state.held_out)->path;
      break;
    }
  }
  return notable;
}

void link_latest_and_best(const Path& output_dir, RunStep stands) {
  const Path folder = checkpoints_folder(output_dir);
  try {
    const NotableCheckpoints notable = NotableCheckpoints::of(output_dir, stands);
    point_link(folder / "latest", notable.latest);
    point_link(folder / "best", notable.best);
  } catch (const std::exception& error) {  // some file systems have no links, and a run does not need them
    log::warn("the links latest and best in {} could not be updated ({})", folder.string(), error.what());
  }
}

}  // namespace bert
