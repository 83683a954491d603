#include "job/start_point.h"

#include <algorithm>

#include "config/recipe.h"
#include "core/log.h"
#include "job/branch.h"

namespace bert {
namespace {

struct Found {
  int phase = 0;  // 0: there is no checkpoint
  int64_t step = 0;
  Path path;
  std::string state;  // the text of its TrainerState, unless the step is 0
  std::optional<Path> history;
  bool is_branch_point = false;
  bool makes_branch = false;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Found, phase, step, path, state, history, is_branch_point, makes_branch)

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
      if (!reason) return {phase, folder.step, folder.path};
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

Found find_checkpoint(const Config& config, const StartRequest& request) {
  if (request.branch_from && !has_checkpoints(config)) {
    const auto [path, state] = find_branch_point(config, *request.branch_from, request.only_phase);
    return {state.phase, state.step, path, state.to_json(), run_of(*request.branch_from), true, true};
  }
  std::optional<RunStep> branch_point;
  if (request.branch_from) branch_point = require_same_branch(config, *request.branch_from);
  const int last = request.only_phase.value_or(narrow<int>(config.phases.size()));
  Found found = newest_usable(config.output_dir, last, request.only_phase ? std::max(1, last - 1) : 1);
  if (found.step > 0) {
    found.state = TrainerState::read(found.path).to_json();
  }
  found.history = config.output_dir;
  found.is_branch_point = branch_point == RunStep{found.phase, found.step};
  return found;
}

}  // namespace

StartPoint find_start_point(const World& world, const Config& config, const StartRequest& request) {
  const Found found = world.from_root([&] { return find_checkpoint(config, request); });
  const std::optional<int>& only_phase = request.only_phase;
  StartPoint start;
  world.together([&] {
    // A step 0 in the phase before --phase is only where that phase would have started.
    if (found.phase == 0 || (found.step == 0 && only_phase > found.phase)) {
      start = without_checkpoint(config, only_phase.value_or(1));
      return;
    }
    start = {.phase = found.phase,
             .weights = found.path,
             .history = found.history,
             .is_branch_point = found.is_branch_point,
             .makes_branch = found.makes_branch};
    if (found.step == 0) return;
    start.saved = TrainerState::from_json(found.state, found.path);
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
