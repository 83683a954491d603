#include "job/gpu_preparation.h"

#include <algorithm>
#include <cmath>

#include "backend/tunable.h"
#include "core/log.h"
#include "core/progress.h"
#include "core/stopwatch.h"
#include "core/text.h"
#include "device/checks/job_checks.h"
#include "device/checks/layer_check.h"
#include "device/tuning/tuner.h"
#include "train/memory_plan.h"

namespace bert {
namespace {

// The counts of some samples that are always the same, so that a resume finds its choices under the same shapes.
MicroBatchCounts typical_counts(const PhasePlan& plan) {
  constexpr int64_t kPlacesRead = 4;
  const Samples samples = plan.config.trains() ? plan.task->training_data().typical_samples(kPlacesRead) : Samples();
  if (samples.size() == 0) return {1, plan.options.limits.length, plan.options.limits.predictions};
  return samples.counts();
}

// One rank's share of a step.
MicroBatchCounts usual_share(const World& world, const PhasePlan& plan) {
  const MicroBatchCounts typical = world.from_root([&] { return typical_counts(plan); });
  const int64_t share = ceil_div(plan.batches.full.sequences(typical.mean_length()), world.size());
  return {share, share * typical.tokens / typical.sequences, share * typical.masked_tokens / typical.sequences};
}

// A share is cut into micro-batches of equal size, which may be below the limits.
MicroBatchCounts micro_batch_of(const MicroBatchCounts& share, const BatchLimits& limits) {
  const int64_t count = std::max(ceil_div(share.sequences, limits.sequences_of(share.mean_length())),
                                 ceil_div(share.masked_tokens, std::max<int64_t>(1, limits.largest().masked_tokens)));
  return {ceil_div(share.sequences, count), ceil_div(share.tokens, count), ceil_div(share.masked_tokens, count)};
}

struct SizeOptions {
  std::vector<SizeOption> usual;  // what each micro-batch would hold
  std::vector<BatchLimits> limits;
};

// The plan's own size, and then the others that fit.
SizeOptions size_options(const World& world, Backend& backend, const Config& config, const PhasePlan& plan,
                         const MicroBatchCounts& share) {
  const BatchLimits& own = plan.options.limits;
  SizeOptions options;
  for (const double factor : {1.0, 0.5, 0.75, 1.5, 2.0, 3.0, 4.0}) {
    const int64_t rows = std::llround(factor * static_cast<double>(own.full_rows()));
    const MicroBatchSize size = MicroBatchSize{.tokens = own.tokens}.with_full_rows(rows, own.length);
    ModelOptions resized = plan.options;
    resized.limits = size.within_share(plan.batches.full, world.size(), own.length).applied_to(own);
    const int64_t sequences = micro_batch_of(share, resized.limits).sequences;
    // A bound on tokens keeps its slack, since shares differ from step to step.
    if (own.tokens == 0) resized.limits.sequences = sequences;
    if (std::ranges::count(options.usual, sequences, &SizeOption::sequences) > 0) continue;
    if (const auto bytes = bytes_if_it_fits(backend, config, plan.model, resized)) {
      options.usual.push_back({sequences, *bytes});
      options.limits.push_back(resized.limits);
    }
  }
  return options;
}

std::string describe(const Tactics& tactics) {
  const int64_t epilogues = std::ranges::count_if(
      tactics.products, [](const ProductTactic& tactic) { return fuses_gelu(tactic.shape.kind); });
  return fmt::format("{}, {}, attention's backward pass in {}, and {}",
                     counted(std::ssize(tactics.products) - epilogues, "tuned product"),
                     counted(epilogues, "GELU epilogue"), tactics.one_kernel_attention ? "one kernel" : "two kernels",
                     tactics.second_stream ? "two streams" : "one stream");
}

}  // namespace

GpuPreparation::GpuPreparation(const World& world, const Device& device, const Config& config,
                               const std::optional<Path>& checkpoint)
    : world_(world), device_(device), config_(config) {
  if (device.backend->tunable() != nullptr && config.tuning.is_on) {
    store_.emplace(world, *device.backend, config.tuning.file, checkpoint);
  } else if (config.tuning.file) {
    log::warn("tuning names {}, which has no effect, since the CPU is never tuned", config.tuning.file->string());
  }
}

void GpuPreparation::prepare(std::vector<PhasePlan>& plans, bool keeps_first_size) {
  if (device_.gpu.empty()) return;
  if (config_.self_check) check_gpu_ops(world_, device_, config_.model);
  const Stopwatch watch;
  for (PhasePlan& plan : plans) {
    if (store_ && plan.config.trains()) {
      tune(plan, keeps_first_size && &plan == &plans.front());
    } else if (config_.self_check) {
      check_layer(plan, micro_batch_of(usual_share(world_, plan), plan.options.limits));
    }
  }
  if (!store_) return;
  store_->update_cache();
  log::info("tuning: {} measured now, in {:.1f} s with the checks", counted(store_->measured_count(), "choice"),
            watch.seconds());
  if (config_.tuning.file && store_->measured_count() > 0) {
    log::warn("{} does not cover this job, whose data, sizes or number of ranks may differ. The rest was measured",
              config_.tuning.file->string());
  }
}

void GpuPreparation::check_layer(const PhasePlan& plan, const MicroBatchCounts& micro_batch) const {
  device_.backend->tunable()->use_tactics(plan.tactics);
  check_gpu_layer(world_, device_, plan.model.config, micro_batch, plan.options.limits.length);
}

void GpuPreparation::tune(PhasePlan& plan, bool keeps_size) {
  progress::enter("tuning");
  Tuner tuner(world_, *device_.backend, *store_);
  BatchLimits& limits = plan.options.limits;
  const MicroBatchCounts share = usual_share(world_, plan);
  if (!keeps_size && !plan.config.micro_batch_size && !plan.config.micro_batch_tokens) {
    const SizeOptions options = size_options(world_, *device_.backend, config_, plan, share);
    const size_t winner = tuner.choose_micro_batch_size({plan.model.config, share, limits.length}, options.usual);
    if (winner != Contest::kPlain) limits = options.limits[winner];
  }
  const LayerShape layer{plan.model.config, micro_batch_of(share, limits), limits.length};
  plan.tactics = tuner.choose_tactics(layer, plan.model, plan.options);
  if (config_.self_check) {
    device_.backend->tunable()->use_tactics(plan.tactics);
    if (const auto fault = find_layer_fault(world_, device_, layer.model, layer.micro_batch, limits.length)) {
      plan.tactics = {};
      check_layer(plan, layer.micro_batch);  // which ends the run if the plain path is at fault too
      log::warn("phase {} takes the plain path, since on the tuned one {}", plan.config.number, *fault);
      tuner.withdraw_tactics(layer, *fault);
    }
  }
  log::info("tuning: phase {} has {} in a micro-batch, {}", plan.config.number,
            counted(layer.micro_batch.sequences, "sequence"), describe(plan.tactics));
}

}  // namespace bert
