#include "train/memory_plan.h"

#include <algorithm>

#include "core/text.h"
#include "train/replica.h"

namespace bert {
namespace {

// Left for the loader, MPI and the libraries' own buffers.
constexpr int64_t kUnplannedPercent = 10;
constexpr int64_t kLeastUnplannedOnGpu = int64_t{1} << 30;  // CUDA, cuBLASLt and NCCL take as much on a small card

int64_t budget_of(const DeviceTraits& traits) {
  const int64_t unplanned =
      std::max(traits.memory_bytes * kUnplannedPercent / 100, traits.is_host ? 0 : kLeastUnplannedOnGpu);
  return std::max<int64_t>(0, traits.memory_bytes - unplanned);
}

struct MicroBatchRequest {
  MicroBatchSize size;
  bool may_shrink;
};

MicroBatchRequest request_micro_batch(const DeviceTraits& traits, const PhasePlan& plan, bool reproducible, int ranks,
                                      std::optional<MicroBatchSize> resumed_size) {
  const PhaseConfig& phase = plan.config;
  const int64_t length = plan.options.limits.length;
  const bool is_auto = !phase.micro_batch_size && !phase.micro_batch_tokens;
  MicroBatchSize size = MicroBatchSize::asked_for(phase, traits, length);
  if (is_auto && resumed_size) {
    // The rows may have become longer, or attention cuDNN's.
    const bool keeps_tokens = resumed_size->tokens > 0 && size.tokens > 0;
    size = keeps_tokens ? MicroBatchSize{.tokens = std::max(resumed_size->tokens, length)}
                        : MicroBatchSize{.sequences = resumed_size->sequences};
  }
  // A reproducible run's bits depend on the size, so that must not follow the rank count, as a host's share does.
  return {size.within_share(plan.batches.full, reproducible ? 1 : ranks, length),
          is_auto && !(reproducible && (traits.is_host || resumed_size))};
}

// Returns the bytes that the chosen size takes.
int64_t fit(Backend& backend, const ParameterStore& parameters, MicroBatchRequest request, int64_t bytes_left,
            PhasePlan& plan) {
  const int64_t length = plan.options.limits.length;
  const auto bytes_with = [&](const MicroBatchSize& size) {
    plan.options.limits = size.applied_to(plan.options.limits);
    return Planned<Model>::bytes(backend, parameters, plan.options);
  };
  const auto bytes_at = [&](int64_t rows) { return bytes_with(request.size.with_full_rows(rows, length)); };
  const int64_t asked_bytes = bytes_with(request.size);
  if (asked_bytes <= bytes_left) return asked_bytes;
  int64_t fitting = 0;
  for (int64_t too_large = request.size.full_rows(length) + 1; fitting + 1 < too_large;) {
    const int64_t middle = (fitting + too_large) / 2;
    (bytes_at(middle) <= bytes_left ? fitting : too_large) = middle;
  }
  if (fitting > 0 && request.may_shrink) return bytes_at(fitting);
  const int64_t bytes = fitting == 0 ? bytes_at(1) : bytes_with(request.size);
  const PhaseConfig& phase = plan.config;
  const std::string smaller = request.size.tokens > 0 ? fmt::format("micro_batch_tokens={}", fitting * length)
                                                      : fmt::format("micro_batch_size={}", fitting);
  reject("phase {}: a micro-batch of {} needs {}, and a rank has {} left beside the weights. {}", phase.number,
         describe_size(plan.options.limits), format_bytes(bytes), format_bytes(bytes_left),
         fitting > 0                ? fmt::format("Set {}{} or less", phase.key_prefix, smaller)
         : backend.traits().is_host ? "Set gradient_checkpointing=true, or start fewer ranks on each host"
                                    : "Set gradient_checkpointing=true, or use GPUs with more memory");
}

}  // namespace

MemoryPlan plan_memory(Backend& backend, const Config& config, int ranks, std::vector<PhasePlan>& plans,
                       std::optional<MicroBatchSize> resumed_size) {
  const DeviceTraits& traits = backend.traits();
  const int64_t budget = budget_of(traits);
  Arena dry;
  const Replica replica(dry, backend, config, plans.front().model);
  // First, since neither more memory nor a smaller micro-batch would help a model that the device cannot run.
  for (PhasePlan& plan : plans) {
    plan.options.limits = MicroBatchSize{.sequences = 1}.applied_to(plan.options.limits);
    validate_ops(backend, replica.parameters, plan.options);
  }
  MemoryPlan memory{.replica_bytes = dry.used()};
  if (dry.used() > budget) {
    reject("the weights, gradients and moments need {}, and a rank may use {}. {}, or choose a smaller model",
           format_bytes(dry.used()), format_bytes(budget),
           traits.is_host ? "Start fewer ranks on each host" : "Use GPUs with more memory");
  }
  for (PhasePlan& plan : plans) {
    const MicroBatchRequest request =
        request_micro_batch(traits, plan, config.device.reproducible, ranks, std::exchange(resumed_size, {}));
    memory.micro_batch_bytes.push_back(fit(backend, replica.parameters, request, budget - dry.used(), plan));
    validate_ops(backend, replica.parameters, plan.options);
  }
  memory.unused_bytes = budget - dry.used() - std::ranges::max(memory.micro_batch_bytes);
  return memory;
}

std::optional<int64_t> bytes_if_it_fits(Backend& backend, const Config& config, const ModelDefinition& model,
                                        const ModelOptions& options) {
  Arena dry;
  const Replica replica(dry, backend, config, model);
  const int64_t bytes = dry.used() + Planned<Model>::bytes(backend, replica.parameters, options);
  return bytes <= budget_of(backend.traits()) ? std::optional(bytes) : std::nullopt;
}

}  // namespace bert
