#include "job/dry_run.h"

#include <algorithm>

#include "backend/cpu_backend.h"
#include "checkpoint/starting_weights.h"
#include "config/run_folder.h"
#include "core/log.h"
#include "core/optional_reads.h"
#include "core/text.h"
#include "io/file_search.h"
#include "job/branch.h"
#include "job/own_folder.h"
#include "job/preflight.h"
#include "job/provenance.h"
#include "job/recipe_guard.h"
#include "job/source_use.h"
#include "job/start_point.h"
#include "model/pretrained.h"
#include "train/freezing.h"
#include "train/memory_plan.h"

namespace bert {
namespace {

bool has_match(const Path& pattern) {
  return unless_bad_input([&] { return !matches_of(pattern, "").empty(); });
}

bool has_any_data(const PhaseConfig& phase) {
  return std::ranges::any_of(phase.train_data.paths, has_match) ||
         std::ranges::any_of(phase.eval_data.paths, has_match);
}

// Where some of the run's data is here, what is missing is a mistake, as it is for a run.
PhasePlan plan_with_data(const World& world, const Config& config, const PhaseConfig& phase, const Workload& workload) {
  if (phase.trains() && phase.train_data.paths.empty()) {
    reject("{} is missing, although other data of the run is here. Give a file, folder, glob or list",
           phase.train_data.place);
  }
  if (config.missing_tokenizer) {
    reject("tokenizer: nothing is at {}, although the data is here. Correct the path",
           config.missing_tokenizer->string());
  }
  return PhasePlan::open(world, config, phase, workload.model, workload.open_task);
}

PhasePlan plan_without_data(const World& world, const Config& config, const PhaseConfig& phase,
                            const Workload& workload) {
  const std::vector<Path>& paths = phase.train_data.paths;
  log::warn("phase {} {}. A run would stop at that; this plan takes its rows to have the full {} tokens", phase.number,
            paths.empty() ? "has no train_data"
                          : fmt::format("finds nothing at {}", std::filesystem::absolute(paths.front()).string()),
            phase.sequence_length);
  return PhasePlan::open_generated(world, config, phase, workload);
}

// Before its first checkpoint, a later phase can still be planned without any weights.
StartPoint check_start_point(const World& alone, const Config& config, const StartRequest& request,
                             const ModelDefinition& model) {
  if (request.branch_from) require_folder_apart(config, *request.branch_from);
  StartPoint start{.weights = config.init_from};
  if (has_checkpoints(config) || request.branch_from) {
    start = find_start_point(alone, config, request);
    Provenance(config, start).require_foundations(request);
    if (start.phase > request.only_phase.value_or(narrow<int>(config.phases.size()))) return start;  // it is finished
  }
  if (start.weights) {
    check_pretrained(*start.weights, model,
                     StartingWeights::check(*start.weights, config, start.saved.has_value()).new_tokens);
  }
  return start;
}

WorkCounts mean_row(const PhasePlan& plan) {
  const Samples samples = plan.task->training_data().typical_samples(1);
  WorkCounts sum;
  for (int64_t i = 0; i < samples.size(); ++i) {
    sum += WorkCounts::of_sequence(samples[i].length(), samples[i].masked_count(), plan.model.spec.local_attention());
  }
  return {1, sum.tokens / sum.sequences, sum.squared_lengths / sum.sequences, sum.masked_tokens / sum.sequences,
          sum.local_pairs / sum.sequences};
}

std::string describe_passes(const PhasePlan& plan) {
  const Task::Summary& task = plan.task->summary();
  const Mixture mixture = plan.task->training_data();
  if (mixture.has_names()) return task.description;  // each source has a line of its own
  const SampleSource& data = *mixture.sources.front().samples;
  const double positions = plan.forecast().position_after(plan.batches, plan.schedule.steps);
  return fmt::format("{:.3g} passes over the data ({})", positions / static_cast<double>(task.samples),
                     data.has_gaps() ? task.description : fmt::format("{} sequences", task.samples));
}

// `step_seconds` is that of a full batch.
void show_phase(const PhasePlan& plan, int64_t bytes, double step_seconds, bool is_generated) {
  const int number = plan.config.number;
  const int64_t steps = plan.schedule.steps;
  const std::string sizes =
      fmt::format("micro-batch {} | memory {} | {}", plan.options.limits.full_rows(), format_bytes(bytes),
                  is_generated ? plan.task->summary().description : describe_passes(plan));
  log::info("batches of phase {}: global batch {} | at once on a rank {}", number, plan.batches.describe(),
            describe_size(plan.options.limits));
  if (steps > 0) {
    log::info("phase {}: {} steps | {} | time about {}", number, steps, sizes,
              format_duration(std::max(1.0, plan.batches.full_batches_in(steps) * step_seconds)));
  } else {
    log::info("phase {}: measured in epochs, so it has no length without its data | {}", number, sizes);
  }
}

void show_sources(const PhasePlan& plan, bool is_generated) {
  if (!is_generated) return tell_of_planned_use(plan, plan.task->training_data().first_places(), 0);
  for (const DataSource& source : plan.config.train_data.parts) {
    log::info("source {} of phase {}: {:.4g}% of the sequences | its tokens and passes are unknown without its data",
              source.name, plan.config.number, 100 * source.share);
  }
}

void show_speed(const PhasePlan& plan, const WorkCounts& row, double step_seconds) {
  const double rate = static_cast<double>(plan.batches.full.sequences(row.tokens)) / step_seconds;
  log::info("estimate for phase {}: {:.{}f} sequences/s | {:.{}f} s a step", plan.config.number, rate,
            rate < 100 ? 2 : 0, step_seconds,
            step_seconds < 0.01 ? 5
            : step_seconds < 10 ? 3
                                : 1);
}

void show_disk(const Config& config, const std::vector<PhasePlan>& plans) {
  const ParameterTable table(plans.front().model);
  const int64_t each = (table.parameter_count() + 2 * table.trained_count()) * int64_t{sizeof(float)};
  int64_t count = 1;  // the one being written
  for (const PhasePlan& plan : plans) {
    const PhaseConfig& phase = plan.config;
    const int64_t interval = config.checkpoint.keep_every_steps;
    const int64_t kept = config.checkpoint.keep + (phase.eval_data.paths.empty() ? 0 : 1) +
                         (interval > 0 ? plan.schedule.steps / interval : 0);
    if (phase.trains()) count += plan.schedule.steps > 0 ? std::min(kept, plan.schedule.steps) : kept;
  }
  const auto free = narrow<int64_t>(std::filesystem::space(require_writable(config.output_dir)).available);
  log::info("disk: {} for each checkpoint, and at most {} in all; {} is free", format_bytes(each),
            format_bytes(each * count), format_bytes(free));
  if (each * count > free)
    log::warn("the checkpoints may not fit on the disk. Lower checkpoint.keep, {}or choose another output_dir",
              config.checkpoint.keep_every_steps > 0 ? "raise checkpoint.keep_every_steps, " : "");
}

}  // namespace

void dry_run(const Config& config, const DryRunOptions& options, const Workload& workload) {
  for (const std::string& warning : config.warnings) log::warn("{}", warning);
  const World alone(World::Mpi::leave_alone);
  const StartPoint start = check_start_point(alone, config, options.start, workload.model);
  const PlannedMachine machine = PlannedMachine::choose(config, options.machine);
  std::vector<PhasePlan> plans;
  const bool is_generated = workload.open_generated && std::ranges::none_of(config.phases, has_any_data);
  for (const PhaseConfig& phase : config.phases) {
    if (options.start.only_phase.value_or(phase.number) != phase.number) continue;
    plans.push_back(is_generated ? plan_without_data(alone, config, phase, workload)
                                 : plan_with_data(alone, config, phase, workload));
  }
  if (start.is_branch_point && !is_generated) {
    const auto first = std::ranges::find(plans, start.phase, [](const PhasePlan& plan) { return plan.config.number; });
    require_same_recipe(config, start, first != plans.end() ? &*first : nullptr, options.start.accept_changes);
  }
  warn_of_changes_without_effect(alone, config, start, workload);
  require_own_folder(config, plans);
  CpuBackend planner(1, machine.traits);  // only its traits are used
  const MemoryPlan memory = plan_memory(planner, config, machine.ranks, plans, {});

  log::info("dry run for {} of {}, each with {}", counted(machine.ranks, "rank"), machine.traits.description,
            format_bytes(machine.traits.memory_bytes));
  log::info("model: {} parameters, which with gradients and moments take {} on each rank",
            ParameterTable(workload.model).parameter_count(), format_bytes(memory.replica_bytes));
  tell_of_frozen_tensors(workload.model);
  warn_of_missing_tokenizer(config);
  double all_seconds = 0;
  bool has_total = true;
  for (size_t i = 0; i < plans.size(); ++i) {
    const PhasePlan& plan = plans[i];
    if (!plan.config.trains()) continue;
    const WorkCounts row = mean_row(plan);
    const double step = machine.step_seconds(config, plan, row);
    show_phase(plan, memory.replica_bytes + memory.micro_batch_bytes[i], step, is_generated);
    show_sources(plan, is_generated);
    show_speed(plan, row, step);
    all_seconds += step * plan.batches.full_batches_in(plan.schedule.steps);
    has_total = has_total && plan.schedule.steps > 0;
  }
  show_disk(config, plans);
  log::info(
      "time: {}. This is an estimate, which assumes {}",
      has_total ? fmt::format("about {} in all", format_duration(std::max(1.0, all_seconds))) : "known only for a step",
      machine.assumption);
  log::info("{}", is_generated ? "nothing was written. The data was not found, so it was not checked"
                               : "the config and the data are in order, and nothing was written");
}

}  // namespace bert
