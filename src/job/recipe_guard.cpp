#include "job/recipe_guard.h"

#include "core/log.h"
#include "core/text.h"

namespace bert {
namespace {

std::string changes_in(const Config& config, const Recipe& saved, const Recipe& current, RecipePart part) {
  return join(changes_since(saved, current, *config.model.family, part), "; ");
}

// Of the checkpoint's own phase, as far as it is known without the data.
Recipe recipe_without_data(const Config& config, const TrainerState& saved, const ModelDefinition& model) {
  return phase_recipe(config, model_in_phase(config, saved.phase, model), config.phases[saved.phase - 1], {});
}

// Under wsd, why the steps so far are not those that a phase of the new length would have taken. Empty if they are.
std::string why_not_extended(const TrainerState& saved, const Schedule& schedule) {
  Schedule before = schedule;
  before.steps = saved.phase_steps;
  if (schedule.steps < before.steps) return "Under wsd a phase may grow longer, but not shorter";
  if (saved.step > before.last_step_before_decay()) {
    return fmt::format("Under wsd a phase may grow only until its decay, which began after step {}",
                       before.last_step_before_decay());
  }
  if (schedule.warmup_length() == before.warmup_length()) return "";
  return fmt::format("With warmup_ratio a longer phase has a longer warm-up; warmup_steps={} is the one so far",
                     before.warmup_length());
}

}  // namespace

Recipe recipe_of(const Config& config, const PhasePlan& plan) {
  const Task::Summary& task = plan.task->summary();
  PhaseData data{task.fingerprint, task.limits.sentence_task};
  const Mixture mixture = plan.task->training_data();
  for (const Mixture::Source& source : mixture.sources) {
    if (mixture.has_names()) data.source_fingerprints[source.name] = source.fingerprint;
  }
  return phase_recipe(config, plan.model, plan.config, data);
}

void require_same_recipe(const Config& config, const StartPoint& start, const PhasePlan& first, bool accepts_changes) {
  if (!start.saved) return;
  const TrainerState& saved = *start.saved;
  const Recipe current = start.resumes ? recipe_of(config, first) : recipe_without_data(config, saved, first.model);
  const std::string changes =
      changes_in(config, saved.recipe, current, start.resumes ? RecipePart::all : RecipePart::model);
  if (changes.empty()) return;
  std::string reason;
  if (start.resumes && first.schedule.decay == Decay::wsd &&
      changes_in(config, with_length_of(first.config, saved.recipe), current, RecipePart::all).empty()) {
    reason = why_not_extended(saved, first.schedule);
    if (reason.empty()) {
      return log::info("phase {} has not begun to decay, and now has {} in place of {}", saved.phase,
                       counted(first.schedule.steps, "step"), saved.phase_steps);
    }
    reason += ". ";
  }
  if (!accepts_changes) {
    reject(
        "the settings differ from those of {} ({}). {}Undo that, pass --accept-changes, or choose another output_dir",
        start.weights->string(), changes, reason);
  }
  log::warn("going on with changed settings ({})", changes);
  if (!start.resumes || !first.config.tokens || first.schedule.steps == saved.phase_steps) return;
  log::warn(
      "phase {} now ends at step {} in place of {}. Its tokens are counted as if the new settings had held from its "
      "start; to end it elsewhere, give steps",
      saved.phase, first.schedule.steps, saved.phase_steps);
}

void warn_of_changes_without_effect(const Config& config, const TrainerState& saved, const ModelDefinition& model) {
  const std::string changes =
      changes_in(config, saved.recipe, recipe_without_data(config, saved, model), RecipePart::without_data);
  if (!changes.empty()) log::warn("these changes had no effect, since the run is finished ({})", changes);
}

}  // namespace bert
