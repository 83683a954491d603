#include "train/phase_plan.h"

#include <algorithm>
#include <cmath>

#include "core/log.h"
#include "core/progress.h"
#include "core/random.h"
#include "core/text.h"
#include "train/freezing.h"

namespace bert {
namespace {

struct Schedules {
  Schedule rates;
  BatchSchedule batches;
};

int64_t steps_of_batch_warmup(const PhaseConfig& phase, MixtureForecast& forecast) {
  const BatchWarmup& warmup = phase.batch_warmup;
  const BatchSize full = phase.global_batch();
  const double count =
      static_cast<double>(*warmup.tokens) / (full.unit == BatchUnit::tokens ? 1 : forecast.mean_length());
  // With its sizes rounded down, a warm-up of S steps holds about S * from + (S - 1) * growth.
  const double growth = static_cast<double>(full.count - *warmup.from - 1) / 2;
  const int64_t steps =
      std::max<int64_t>(1, std::llround((count + growth) / (static_cast<double>(*warmup.from) + growth)));
  if (steps <= BatchSchedule::kMostWarmupSteps) return steps;
  reject("{}batch_warmup.tokens comes to {} steps, and a batch may grow for up to {}. Lower it", phase.key_prefix,
         steps, BatchSchedule::kMostWarmupSteps);
}

// Each conversion depends only on those before it, so a longer phase has the same warm-ups.
Schedules convert_to_steps(const PhasePlan& plan) {
  const PhaseConfig& phase = plan.config;
  MixtureForecast forecast = plan.forecast();
  Schedule rates = plan.schedule;
  BatchSchedule batches = plan.batches;
  if (phase.batch_warmup.tokens) batches.warmup_steps = steps_of_batch_warmup(phase, forecast);
  if (phase.warmup_tokens) rates.warmup_steps = forecast.steps_for_tokens(batches, *phase.warmup_tokens);
  if (phase.tokens) rates.steps = forecast.steps_for_tokens(batches, *phase.tokens);
  if (phase.epochs) {
    const int64_t positions = std::llround(*phase.epochs * static_cast<double>(plan.task->summary().samples));
    rates.steps = std::max<int64_t>(1, forecast.steps_for_positions(batches, positions));
  }
  return {rates, batches};
}

void require_room_for_decay(const PhaseConfig& phase, const Schedule& schedule) {
  const int64_t decay = schedule.decay_length();
  if (decay == 0 || schedule.warmup_length() <= schedule.last_step_before_decay()) return;
  reject(
      "{}{} gives a decay of {}, but phase {} has {} after its warm-up of {}. Shorten the decay or the warm-up, or "
      "lengthen the phase",
      phase.key_prefix, schedule.decay_ratio ? "decay_ratio" : "decay_steps", counted(decay, "step"), phase.number,
      std::max<int64_t>(0, schedule.steps - schedule.warmup_length()), schedule.warmup_length());
}

void tell_of_lengths(const PhasePlan& plan) {
  const PhaseConfig& phase = plan.config;
  const Schedule& schedule = plan.schedule;
  if (phase.tokens)
    log::info("phase {}: {} tokens come to {}", phase.number, *phase.tokens, counted(schedule.steps, "step"));
  if (phase.warmup_tokens) {
    log::info("phase {}: a warm-up of {} tokens comes to {}", phase.number, *phase.warmup_tokens,
              counted(schedule.warmup_steps, "step"));
  }
  if (schedule.warmup_length() > schedule.steps) {
    log::warn("phase {} warms up for {} steps and has only {}, so it never reaches its learning_rate", phase.number,
              schedule.warmup_length(), schedule.steps);
  }
  if (plan.batches.warmup_steps > schedule.steps) {
    log::warn("phase {} grows its batch for {} steps and has only {}, so it never reaches its global batch",
              phase.number, plan.batches.warmup_steps, schedule.steps);
  }
}

PhasePlan open_without_steps(const Config& config, const PhaseConfig& phase, const ModelDefinition& model,
                             const OpenTask& open_task) {
  PhasePlan plan{
      .config = phase,
      .model = model_in_phase(config, phase.number, model),
      .task = open_task(phase),
      .order_key = child_key(root_key(config.seed, RandomUse::sample_order), phase.number),
      .schedule = phase.schedule,
      .batches = {phase.global_batch(), phase.batch_warmup.from.value_or(0), phase.batch_warmup.steps.value_or(0)}};
  plan.options = {plan.task->summary().limits, config.gradient_checkpointing};
  check_freeze(model, plan.options.limits, phase.number);
  return plan;
}

}  // namespace

ModelDefinition model_in_phase(const Config& config, int phase, const ModelDefinition& model) {
  return {config.model_in(phase), model.head, model.freeze};
}

PhasePlan PhasePlan::open(const World& world, const Config& config, const PhaseConfig& phase,
                          const ModelDefinition& model, const OpenTask& open_task) {
  PhasePlan plan = open_without_steps(config, phase, model, open_task);
  if (!phase.trains()) return plan;
  progress::enter("counting the steps");
  const Schedules converted = world.from_root([&] {
    const Schedules schedules = convert_to_steps(plan);
    require_room_for_decay(phase, schedules.rates);
    return schedules;
  });
  plan.schedule = converted.rates;
  plan.batches = converted.batches;
  tell_of_lengths(plan);
  return plan;
}

PhasePlan PhasePlan::open_generated(const World& world, const Config& config, const PhaseConfig& phase,
                                    const Workload& workload) {
  return phase.epochs ? open_without_steps(config, phase, workload.model, workload.open_generated)
                      : open(world, config, phase, workload.model, workload.open_generated);
}

}  // namespace bert
