#include "job/start_point.h"

#include <algorithm>

#include "config/recipe.h"
#include "core/log.h"

namespace bert {
namespace {

struct Found {
  int phase = 0;  // 0: there is no checkpoint
  int64_t step = 0;
};

std::optional<std::string> why_unusable(const CheckpointFolder& folder, int phase) {
  // global_step_0 is never ours. Someone put it there to start the phase from, and it may be any Hugging Face folder.
  if (folder.step == 0 && !is_file(folder.path / TrainerState::kFileName)) return std::nullopt;
  if (auto damage = find_damage(folder.path)) return damage;
  const TrainerState state = TrainerState::read(folder.path);
  if (folder.step == 0 || (state.phase == phase && state.step == folder.step)) return std::nullopt;
  return fmt::format("it holds phase {} step {}; to start this phase from it, name it global_step_0", state.phase,
                     state.step);
}

Found newest_usable(const Path& output_dir, int last_phase, int first_phase) {
  std::optional<std::string> first_problem;
  for (int phase = last_phase; phase >= first_phase; --phase) {
    std::vector<CheckpointFolder> folders = list_checkpoints(output_dir, phase);
    std::ranges::reverse(folders);
    for (const CheckpointFolder& folder : folders) {
      const std::optional<std::string> reason = why_unusable(folder, phase);
      if (!reason) return {phase, folder.step};
      const std::string problem = fmt::format("{} cannot be used ({})", folder.path.string(), *reason);
      if (folder.step == 0) reject("{}. Copy it again", problem);
      log::warn("{}. Looking for an earlier checkpoint", problem);
      if (!first_problem) first_problem = problem;
    }
  }
  if (first_problem) {
    reject("{}, and no earlier checkpoint can. Restore one, or choose another output_dir to start again",
           *first_problem);
  }
  return {};
}

StartPoint without_checkpoint(const Config& config, int phase) {
  if (phase > 1 && !config.init_from) {
    reject(
        "phase {} has no weights to start from: {} has no checkpoint of phase {}. Run that phase first, copy its "
        "last checkpoint to {}, or set init_from",
        phase, config.output_dir.string(), phase - 1, checkpoint_path(config.output_dir, phase, 0).string());
  }
  return {.phase = phase, .weights = config.init_from};
}

}  // namespace

StartPoint find_start_point(const World& world, const Config& config, std::optional<int> only_phase) {
  const Found found = world.from_root([&] {
    const int last = only_phase.value_or(narrow<int>(config.phases.size()));
    return newest_usable(config.output_dir, last, only_phase ? std::max(1, last - 1) : 1);
  });

  StartPoint start;
  const Path path = checkpoint_path(config.output_dir, found.phase, found.step);
  const std::string state = world.from_root([&]() -> std::string {
    const bool is_ours = found.phase > 0 && is_file(path / TrainerState::kFileName);
    return is_ours ? TrainerState::read(path).to_json() : "";
  });
  world.together([&] {
    // A step 0 in the phase before --phase is only where that phase would have started.
    if (found.phase == 0 || (found.step == 0 && only_phase > found.phase)) {
      start = without_checkpoint(config, only_phase.value_or(1));
      return;
    }
    start = {.phase = found.phase, .weights = path};
    if (found.step == 0) return;
    start.saved = TrainerState::from_json(state, path);
    const bool ended =
        found.step >= start.saved->phase_steps && has_same_length(start.saved->recipe, config.phases[found.phase - 1]);
    if (!ended && only_phase > found.phase) {
      log::warn("phase {} stopped at step {} of {}; phase {} starts from there", found.phase, found.step,
                start.saved->phase_steps, found.phase + 1);
    }
    start.resumes = (!ended || start.saved->evaluation_pending) && only_phase.value_or(found.phase) == found.phase;
    if (!start.resumes) ++start.phase;
  });
  return start;
}

}  // namespace bert
