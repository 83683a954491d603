#include "job/benchmark.h"

#include <algorithm>
#include <cmath>

#include "core/json.h"
#include "core/log.h"
#include "core/progress.h"
#include "core/standard_streams.h"
#include "core/text.h"
#include "device/checks/job_checks.h"
#include "job/gpu_preparation.h"
#include "job/preflight.h"
#include "job/stop_conditions.h"
#include "train/memory_plan.h"
#include "train/stepper.h"

namespace bert {
namespace {

constexpr double kLearningRate = 1e-5;  // the time does not depend on it, and at this rate nothing diverges

// Of the phase's whole global batch.
struct StepCost {
  double seconds = 0;
  double tokens = 0;
  double flops = 0;
};

int64_t full_rows_in_a_step(const PhasePlan& plan) {
  return plan.batches.full.sequences(static_cast<double>(plan.options.limits.length));
}

// A few micro-batches for each rank, of the size that the whole batch's would have. A GPU needs more of them, since its
// host runs ahead.
int64_t shortened_batch(const PhasePlan& plan, int ranks, bool is_host) {
  const int64_t whole = full_rows_in_a_step(plan);
  const int64_t micro_batches = ceil_div(whole, ranks * plan.options.limits.full_rows());
  return ceil_div(whole * std::min<int64_t>(micro_batches, is_host ? 2 : 8), micro_batches);
}

// The micro-batches grow with the batch. The sum of the gradients and the update come once in a step, whatever its
// size. The slowest rank sets the pace, and it alone waits for nothing but the network.
StepCost at_full_size(const StepMetrics& metrics, int64_t global_batch_size) {
  const double growth = static_cast<double>(global_batch_size) / metrics.sequences;
  const RankTimes& slowest = metrics.ranks[slowest_of(metrics.ranks)];
  const double once = slowest.update + slowest.communication;
  return {growth * (slowest.total() - once) + once, growth * metrics.tokens, growth * metrics.flops};
}

// Returns the median step.
StepCost time_phase(const World& world, const Device& device, const Config& config, const PhasePlan& plan,
                    Replica& replica, int64_t steps) {
  StopConditions stop(world, std::nullopt, std::nullopt);  // the ranks vote as in a run, but never to stop
  Stepper stepper(world, device, replica, plan, [&] { return stop.vote(); });
  const StepRules rules = plan.step_rules(config.device.reproducible);
  const int64_t whole = full_rows_in_a_step(plan);
  const int64_t batch_size = shortened_batch(plan, world.size(), device.backend->traits().is_host);
  log::info("phase {}: timing {} of {} {}, micro-batch {}{}", plan.config.number, counted(steps, "step"), batch_size,
            plan.task->summary().description, plan.options.limits.full_rows(),
            batch_size < whole ? fmt::format(", and scaling up to the global batch of {}", whole) : "");
  const Mixture data = plan.task->training_data();
  BatchFeed feed(world, data, /*order_key=*/0, data.first_places(), {batch_size}, steps + 1);
  LossScale loss_scale;
  std::vector<StepCost> costs;
  for (int64_t step = 1; step <= steps + 1; ++step) {
    const Stopwatch data_watch;
    const StepBatch batch(world, feed.next({batch_size}), rules);
    StepMetrics metrics{.step = step, .learning_rate = kLearningRate};
    stepper.train(batch, step, data_watch.seconds(), loss_scale, metrics);
    world.together([&] {
      if (std::isfinite(metrics.grad_norm) && std::isfinite(metrics.scores.loss())) return;
      throw Error(ExitStatus::diverged,
                  fmt::format("phase {} gave a loss of {} and a gradient norm of {} on generated rows. Run bert_doctor",
                              plan.config.number, metrics.scores.loss(), metrics.grad_norm));
    });
    // The first step also plans products and connects the ranks.
    if (step > 1) costs.push_back(at_full_size(metrics, whole));
  }
  std::ranges::sort(costs, {}, &StepCost::seconds);
  return costs[costs.size() / 2];
}

Json describe(const World& world, const DeviceTraits& traits, const PhasePlan& plan, const StepCost& cost) {
  const PhaseConfig& phase = plan.config;
  const double flops = cost.flops / cost.seconds;
  if (phase.epochs)
    log::info("phase {} counts epochs, so without its data its length in hours is unknown", phase.number);
  return {{"phase", phase.number},
          {"ranks", world.size()},
          {"device", traits.description},
          {"precision", name_of(traits.precision)},
          {"sequences_per_second", static_cast<double>(full_rows_in_a_step(plan)) / cost.seconds},
          {"tokens_per_second", cost.tokens / cost.seconds},
          {"tflops", flops / 1e12},
          {"share_of_peak", traits.peak_flops > 0 ? Json(flops / world.size() / traits.peak_flops) : Json()},
          {"hours_for_phase",
           phase.epochs ? Json() : Json(plan.batches.full_batches_in(plan.schedule.steps) * cost.seconds / 3600)}};
}

}  // namespace

void run_benchmark(const World& world, const Config& config, const BenchmarkOptions& options,
                   const Workload& workload) {
  require_same_config(world, config);
  for (const std::string& warning : config.warnings) log::warn("{}", warning);
  const Device device = open_device(world, config.device, config.attention_shape());
  Backend& backend = *device.backend;
  GpuPreparation gpu(world, device, config, std::nullopt);
  std::vector<PhasePlan> plans;
  for (const PhaseConfig& phase : config.phases) {
    if (options.only_phase.value_or(phase.number) != phase.number) continue;
    plans.push_back(PhasePlan::open_generated(world, config, phase, workload));
  }
  world.together([&] { plan_memory(backend, config, world.size(), plans, std::nullopt); });
  show_rank_map(world, device);
  try_all_reduce(world, device);
  gpu.prepare(plans, /*keeps_first_size=*/false);

  progress::enter("drawing the weights");
  std::optional<Planned<Replica>> planned;
  world.together([&] { planned.emplace(backend, config, workload.model); });
  Replica& replica = **planned;
  backend.zero(replica.parameters.flat().master);
  replica.parameters.initialize_all(config.seed);
  backend.refresh_weights(replica.parameters.flat());

  std::string results;
  for (const PhasePlan& plan : plans) {
    replica.parameters.redefine(plan.model);
    replica.optimizer.zero_moments();
    const StepCost cost = time_phase(world, device, config, plan, replica, options.steps);
    results += json_line(describe(world, backend.traits(), plan, cost)) + "\n";
  }
  world.on_root([&] { print_text(results); });
}

}  // namespace bert
