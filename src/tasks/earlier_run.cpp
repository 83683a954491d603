#include "tasks/earlier_run.h"

#include "core/optional_reads.h"

namespace bert {

std::optional<TrainerState> latest_state(const Config& config) {
  const std::vector<CheckpointFolder> folders = list_checkpoints(config.output_dir, 1);
  for (auto folder = folders.rbegin(); folder != folders.rend() && folder->step > 0; ++folder) {
    if (auto state = unless_bad_input([&] { return std::optional(TrainerState::read(folder->path)); })) return state;
  }
  return std::nullopt;
}

bool has_finished(const Config& config) {
  const PhaseConfig& phase = config.phases[0];
  const std::optional<TrainerState> state = phase.trains() ? latest_state(config) : std::nullopt;
  return state && state->step >= state->phase_steps && has_same_length(state->recipe, phase);
}

}  // namespace bert
