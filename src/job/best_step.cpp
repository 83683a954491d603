#include "job/best_step.h"

#include "checkpoint/choice.h"
#include "core/log.h"
#include "core/progress.h"
#include "model/pretrained.h"

namespace bert {
namespace {

// As the text of its TrainerState. Empty if there is none.
std::string best_saved_state(const Config& config, const Task::Summary& summary, const TrainerState& state) {
  const std::vector<OwnCheckpoint> saved = own_checkpoints(config.output_dir, state.phase, state.step);
  const auto is_apart = [&](const OwnCheckpoint& checkpoint) {
    return checkpoint.state.ranking.score != summary.ranking.score ||
           (checkpoint.state.rank() && checkpoint.state.held_out != summary.held_out);
  };
  if (std::ranges::any_of(saved, is_apart)) {
    log::warn(
        "best_by or eval_data has changed during this run, so the steps before that cannot be chosen as the best");
  }
  const OwnCheckpoint* best = best_on(saved, summary.held_out);
  return best != nullptr ? best->state.to_json() : "";
}

}  // namespace

BestStep::BestStep(const World& world, const Config& config, const Device& device, Task& task,
                   const TrainerState& state)
    : world_(world), config_(config), device_(device), task_(task) {
  if (!task.summary().ranking.is_set()) return;
  const std::string best = world.from_root([&] { return best_saved_state(config, task.summary(), state); });
  if (!best.empty()) best_ = TrainerState::from_json(best, config.output_dir);
}

bool BestStep::consider(const TrainerState& state) {
  if (!state.ranking.is_set() || state.step == 0 || !state.rank()) return false;
  if (best_ && best_->rank() <= state.rank()) return false;
  best_ = state;
  return true;
}

bool BestStep::write_results(Evaluator& evaluator, const TrainerState& last) const {
  const TrainerState& chosen = best_ ? *best_ : last;
  const double epochs =
      static_cast<double>(chosen.samples) / static_cast<double>(std::max<int64_t>(1, task_.summary().samples));
  if (best_) {
    log::info("the best {} is {:.4g}, after step {} and {:.3g} epochs. The results and the model are of that step",
              flat_score_name(chosen.ranking.score), chosen.scores.at(chosen.ranking.score), chosen.step, epochs);
  }
  if (chosen.step == last.step) {
    task_.write_results(evaluator, chosen.step, epochs);
    return true;
  }

  progress::enter("loading the best weights");
  const ParameterStore& parameters = evaluator.parameters();
  const Tensor& weights = parameters.flat().master;
  std::vector<float> last_weights;
  world_.on_root([&] {
    const Path folder = checkpoint_path(config_.output_dir, chosen.phase, chosen.step);
    if (const auto damage = find_damage(folder)) {
      reject("{} has the best score, and is damaged ({}). Restore it, or remove it to take the best of the others",
             folder.string(), *damage);
    }
    last_weights.resize(weights.size());
    device_.backend->download(last_weights.data(), weights);
    load_pretrained(folder, parameters, config_.seed);
  });
  share_weights(parameters);
  const bool is_evaluated = task_.evaluate(evaluator).has_value();
  if (is_evaluated) task_.write_results(evaluator, chosen.step, epochs);
  world_.on_root([&] { device_.backend->upload(weights, last_weights.data()); });
  share_weights(parameters);
  return is_evaluated;
}

void BestStep::share_weights(const ParameterStore& parameters) const {
  device_.communicator->broadcast(parameters.flat().master);
  device_.backend->refresh_weights(parameters.flat());
}

}  // namespace bert
