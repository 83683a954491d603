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

// One rank's share of a step. Lengths are the means of a few blocks that are always the same, so a resume finds its
// choices under the same shapes.
MicroBatchCounts usual_share(const World& world, const PhasePlan& plan) {
  constexpr int64_t kBlocksRead = 4;
  MicroBatchCounts read;
  world.on_root([&] {
    const BlockSource& data = plan.task->training_data();
    const int64_t blocks = plan.config.trains() ? std::ssize(data.block_sizes()) : 0;
    const int64_t wanted = std::min(blocks, kBlocksRead);
    for (int64_t i = 0; i < wanted; ++i) {
      const Samples block = data.read_block(i * blocks / wanted, 0);
      read.sequences += block.size();
      for (int64_t j = 0; j < block.size(); ++j) {
        read.tokens += block[j].length();
        read.masked_tokens += block[j].masked_count();
      }
    }
    if (read.sequences == 0) read = {1, plan.model.limits.length, plan.model.limits.predictions};
  });
  const int64_t share = ceil_div(plan.config.global_batch_size, world.size());
  const auto in_share = [&](int64_t count) {
    return world.maximum(world.is_root() ? share * count / read.sequences : 0);
  };
  return {share, in_share(read.tokens), in_share(read.masked_tokens)};
}

// A share is cut into passes of equal size, which may be below the micro-batch size.
MicroBatchCounts micro_batch_of(const MicroBatchCounts& share, int64_t micro_batch_size) {
  const int64_t passes = ceil_div(share.sequences, micro_batch_size);
  return {ceil_div(share.sequences, passes), ceil_div(share.tokens, passes), ceil_div(share.masked_tokens, passes)};
}

// The plan's own size, and then the others that fit.
std::vector<SizeOption> size_options(Backend& backend, const Config& config, const PhasePlan& plan,
                                     const MicroBatchCounts& share) {
  std::vector<SizeOption> options;
  for (const double factor : {1.0, 0.5, 0.75, 1.5, 2.0, 3.0, 4.0}) {
    const int64_t most = std::llround(factor * static_cast<double>(plan.model.limits.sequences));
    ModelOptions model = plan.model;
    model.limits.sequences = micro_batch_of(share, most).sequences;
    if (std::ranges::count(options, model.limits.sequences, &SizeOption::sequences) > 0) continue;
    if (const auto bytes = bytes_if_it_fits(backend, config, model))
      options.push_back({model.limits.sequences, *bytes});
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
      check_layer(plan, micro_batch_of(usual_share(world_, plan), plan.model.limits.sequences));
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

void GpuPreparation::check_layer(const PhasePlan& plan, const MicroBatchCounts& pass) const {
  device_.backend->tunable()->use_tactics(plan.tactics);
  check_gpu_layer(world_, device_, config_.model, pass, plan.model.limits.length);
}

void GpuPreparation::tune(PhasePlan& plan, bool keeps_size) {
  progress::enter("tuning");
  Tuner tuner(world_, *device_.backend, *store_);
  BatchLimits& limits = plan.model.limits;
  const MicroBatchCounts share = usual_share(world_, plan);
  if (!keeps_size && !plan.config.micro_batch_size) {
    const std::vector<SizeOption> options = size_options(*device_.backend, config_, plan, share);
    const size_t winner = tuner.choose_micro_batch_size({config_.model, share, limits.length}, options);
    if (winner != Contest::kPlain) limits.sequences = options[winner].sequences;
  }
  const LayerShape layer{config_.model, micro_batch_of(share, limits.sequences), limits.length};
  plan.tactics = tuner.choose_tactics(layer, plan.model);
  if (config_.self_check) {
    device_.backend->tunable()->use_tactics(plan.tactics);
    if (const auto fault = find_layer_fault(world_, device_, config_.model, layer.pass, limits.length)) {
      plan.tactics = {};
      check_layer(plan, layer.pass);  // which ends the run if the plain path is at fault too
      log::warn("phase {} takes the plain path, since on the tuned one {}", plan.config.number, *fault);
      tuner.withdraw_tactics(layer, *fault);
    }
  }
  log::info("tuning: phase {} has {} in a pass, {}", plan.config.number, counted(layer.pass.sequences, "sequence"),
            describe(plan.tactics));
}

}  // namespace bert
