#include "job/best_step.h"

#include "checkpoint/choice.h"
#include "core/log.h"
#include "core/progress.h"
#include "model/pretrained.h"

namespace bert {

BestStep::BestStep(const World& world, const Config& config, const Device& device, Task& task, TrainerState& state)
    : world_(world), config_(config), device_(device), task_(task) {
  const TrainerState before = state;
  state.ranking = task.summary().ranking;
  if (!state.ranking.is_set()) return;
  const std::string best = world.from_root([&] {
    const std::vector<OwnCheckpoint> saved = own_checkpoints(config.output_dir, state.phase, state.step);
    const OwnCheckpoint* found = best_on(saved, task.summary().held_out);
    return found != nullptr ? found->state.to_json() : "";
  });
  if (!best.empty()) best_ = TrainerState::from_json(best, config.output_dir);
  state.best_step = best_ ? best_->step : 0;
  if (state.step == 0 || (before.ranking.is_set() && before.best_step == state.best_step)) return;
  log::warn(
      "the best of the first {} steps cannot be chosen, since its checkpoint is not in this folder, or since best_by, "
      "eval_data or the scoring has changed",
      state.step);
}

void BestStep::consider(TrainerState& state) {
  if (!state.ranking.is_set() || state.step == 0 || !state.rank()) return;
  if (best_ && best_->rank() <= state.rank()) return;
  state.best_step = state.step;
  best_ = state;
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
