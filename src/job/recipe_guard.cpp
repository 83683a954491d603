#include "job/recipe_guard.h"

#include <algorithm>

#include "checkpoint/choice.h"
#include "checkpoint/run_record.h"
#include "config/resolved_config.h"
#include "core/log.h"
#include "core/optional_reads.h"
#include "core/text.h"
#include "job/rate_change.h"

namespace bert {
namespace {

using Changes = std::vector<std::string>;

Changes changes_in(const Config& config, const Recipe& saved, const Recipe& current, RecipePart part) {
  return changes_since(saved, current, *config.model.family, part);
}

bool is_of_phase(const std::string& change) { return change.starts_with("phase."); }

// As far as it is known without the data.
Recipe recipe_without_data(const Config& config, int phase, const ModelDefinition& model) {
  return phase_recipe(config, model_in_phase(config, phase, model), config.phases[phase - 1], {});
}

Recipe recipe_with_data(const Config& config, const PhaseConfig& phase, const ModelDefinition& model,
                        const Task& task) {
  PhaseData data{task.summary().fingerprint, task.summary().limits.sentence_task};
  const Mixture mixture = task.training_data();
  for (const Mixture::Source& source : mixture.sources) {
    if (mixture.has_names()) data.source_fingerprints[source.name] = source.fingerprint;
  }
  return phase_recipe(config, model, phase, data);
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

// The keys of the phases after this one, which no checkpoint's recipe has yet.
Recipe later_phases(const Json& resolved, int phase) {
  Recipe keys;
  for (int later = phase + 1; !phase_in(resolved, later).empty(); ++later) {
    const Json section = phase_in(resolved, later);
    for (const auto& [key, value] : section.items())
      keys[fmt::format("phases.{}.{}", later, key)] = KeyValue{{}, value}.text();
  }
  return keys;
}

Changes changes_of_branch(const Config& config, const StartPoint& start, const PhasePlan& first) {
  const TrainerState& saved = *start.saved;
  Changes changes;
  if (start.resumes) {
    changes = changes_in(config, saved.recipe, recipe_of(config, first), RecipePart::all);
  } else {
    changes = changes_in(config, saved.recipe, recipe_without_data(config, saved.phase, first.model),
                         RecipePart::without_data);
    std::erase_if(changes, is_of_phase);
  }
  if (const std::optional<RunRecord> parent = RunRecord::read(*start.weights)) {
    std::ranges::move(differences(later_phases(parent->last_config(), saved.phase),
                                  later_phases(resolved_config(config), saved.phase)),
                      std::back_inserter(changes));
  } else if (saved.phase < std::ssize(config.phases)) {
    log::info("{} has no record of its run's later phases, so they are not compared", start.weights->string());
  }
  return changes;
}

Changes begin_branch(const Config& config, const StartPoint& start, const PhasePlan* first, bool accepts_changes) {
  const TrainerState& saved = *start.saved;
  if (first == nullptr) {
    log::info("branching from {}, after which there is no step to take", start.weights->string());
    return {};
  }
  Changes changes = changes_of_branch(config, start, *first);
  const auto has_other_vocabulary = [](const std::string& change) {
    return change.starts_with("tokenizer: ") && !change.starts_with("tokenizer: none ");
  };
  if (!accepts_changes && std::ranges::any_of(changes, has_other_vocabulary)) {
    reject("the tokenizer is not the one that {} was trained with. Use that one, or pass --accept-changes",
           start.weights->string());
  }
  log::info("branching from {}, at phase {} step {}, {}", start.weights->string(), saved.phase, saved.step,
            changes.empty() ? "with no changes" : fmt::format("with changes ({})", join(changes, "; ")));
  if (!changes.empty()) RateChange(start, *first).tell();
  return changes;
}

// A phase that lies behind the start, as its last checkpoint knows it.
struct PastPhase {
  Recipe recipe;
  bool may_have_other_data = false;  // the keys that choose it have changed, though perhaps only as its folder moved
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PastPhase, recipe, may_have_other_data)

PastPhase past_phase(const Config& config, const StartPoint& start, int phase) {
  std::vector<OwnCheckpoint> saved;
  if (phase == start.saved->phase) {
    saved.push_back({*start.weights, *start.saved});
  } else if (start.history) {
    saved = own_checkpoints(*start.history, phase);
  }
  if (saved.empty()) return {};
  PastPhase past{saved.back().state.recipe};
  const std::optional<RunRecord> record = RunRecord::read(saved.back().path);
  if (!record || !config.task_keys.empty()) return past;  // finished fine-tuning does not read its data
  const Json then = phase_in(record->last_config(), phase);
  const Json now = phase_in(resolved_config(config), phase);
  for (const char* key : {"train_data", "masking", "sentence_task", "whole_documents"}) {
    past.may_have_other_data |= then.value(key, Json()) != now.value(key, Json());
  }
  return past;
}

Changes changes_to_past_phase(const World& world, const Config& config, const StartPoint& start,
                              const Workload& workload, int number) {
  const PastPhase past = world.from_root([&] { return past_phase(config, start, number); });
  if (past.recipe.empty()) return {};
  const PhaseConfig& phase = config.phases[number - 1];
  // A past phase's data need not be there any more.
  const std::shared_ptr<Task> task =
      past.may_have_other_data ? unless_bad_input([&] { return workload.open_task(phase); }) : nullptr;
  if (task) {
    const ModelDefinition model = model_in_phase(config, number, workload.model);
    return changes_in(config, past.recipe, recipe_with_data(config, phase, model, *task), RecipePart::all);
  }
  return changes_in(config, past.recipe, recipe_without_data(config, number, workload.model), RecipePart::without_data);
}

}  // namespace

Recipe recipe_of(const Config& config, const PhasePlan& plan) {
  return recipe_with_data(config, plan.config, plan.model, *plan.task);
}

Changes require_same_recipe(const Config& config, const StartPoint& start, const PhasePlan* first,
                            bool accepts_changes) {
  if (start.is_branch_point) return begin_branch(config, start, first, accepts_changes);
  if (!start.saved || first == nullptr) return {};
  const TrainerState& saved = *start.saved;
  const Recipe current =
      start.resumes ? recipe_of(config, *first) : recipe_without_data(config, saved.phase, first->model);
  const std::string changes =
      join(changes_in(config, saved.recipe, current, start.resumes ? RecipePart::all : RecipePart::model), "; ");
  if (changes.empty()) return {};
  const Schedule& schedule = first->schedule;
  const RateChange rate(start, *first);
  std::string reason;
  if (start.resumes && schedule.decay == Decay::wsd &&
      changes_in(config, with_length_of(first->config, saved.recipe), current, RecipePart::all).empty()) {
    reason = why_not_extended(saved, schedule);
    if (reason.empty()) {
      log::info("phase {} has not begun to decay, and now has {} in place of {}", saved.phase,
                counted(schedule.steps, "step"), saved.phase_steps);
      log::info("{}", rate.describe());
      return {};
    }
    reason += ". ";
  }
  if (!accepts_changes) {
    if (rate.is_jump()) reason += fmt::format("With them {}. ", rate.describe());
    reject(
        "the settings differ from those of {} ({}). {}Undo that, pass --accept-changes, or choose another output_dir "
        "and --branch-from that checkpoint",
        start.weights->string(), changes, reason);
  }
  log::warn("going on with changed settings ({})", changes);
  rate.tell();
  if (start.resumes && first->config.tokens && schedule.steps != saved.phase_steps) {
    log::warn(
        "phase {} now ends at step {} in place of {}. Its tokens are counted as if the new settings had held from its "
        "start; to end it elsewhere, give steps",
        saved.phase, schedule.steps, saved.phase_steps);
  }
  return {};
}

void warn_of_changes_without_effect(const World& world, const Config& config, const StartPoint& start,
                                    const Workload& workload) {
  if (!start.saved) return;
  for (int phase = 1; phase < start.phase; ++phase) {
    Changes changes = changes_to_past_phase(world, config, start, workload, phase);
    const bool is_end_of_run = phase == std::ssize(config.phases);
    if (!is_end_of_run) std::erase_if(changes, std::not_fn(is_of_phase));  // the others hold for the phases to come
    if (changes.empty()) continue;
    log::warn(
        "these changes had no effect, since {} is finished ({}). To train with them, use --branch-from with an "
        "earlier checkpoint, or start a new run",
        is_end_of_run ? "the run" : fmt::format("phase {}", phase), join(changes, "; "));
  }
}

}  // namespace bert
