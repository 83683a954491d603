#include "train/dry_run.h"

#include "backend/cpu_backend.h"
#include "backend/gpu_traits.h"
#include "core/log.h"
#include "core/text.h"
#include "dist/gpus.h"
#include "dist/host.h"
#include "model/flops.h"
#include "train/memory_plan.h"
#include "train/preflight.h"

namespace bert {
namespace {

// Rough rates, not measurements.
constexpr double kShareOfPeak = 0.45;
constexpr double kFlopsPerCore = 50e9;

struct Machine {
  DeviceTraits traits;
  int ranks;
  double flops;  // of all ranks
  std::string assumption;
};

Machine imagine_machine(const Config& config, const DryRunOptions& options) {
  const DeviceRequest& request = config.device;
  GpuReport here;
  if (request.kind != DeviceRequest::Kind::cpu) find_gpus(here);
  if (request.kind == DeviceRequest::Kind::cpu || (!request.kind && here.gpus.empty() && !options.gpu_memory_bytes)) {
    if (options.gpu_memory_bytes) reject("--gpu-memory is given, but device is cpu. Remove it, or pass device=cuda");
    if (request.precision.value_or(Precision::fp32) != Precision::fp32) {
      reject("the CPU runs fp32 only. Pass precision=auto, or --gpu-memory to plan for GPUs");
    }
    const int ranks = options.ranks.value_or(1);
    const int cores = narrow<int>(host::allowed_cores().size());
    return {CpuBackend::default_traits(request.reproducible ? 1 : request.threads.value_or(cores / ranks),
                                       host::memory_bytes() / ranks),
            ranks, cores * kFlopsPerCore,
            fmt::format("this host's {} cores at {} GFLOP/s each", cores, kFlopsPerCore / 1e9)};
  }
  const Gpu a100{.name = "A100", .generation = 80, .memory_bytes = int64_t{40} << 30};
  const Gpu card = here.gpus.empty() ? a100 : here.gpus[0];
  const Precision precision = choose_gpus({{.host = "this host", .gpus = {card}}}, request.precision).precision;
  const DeviceTraits traits =
      gpu_traits(card.name, card.generation, precision, options.gpu_memory_bytes.value_or(card.memory_bytes));
  const double peak = traits.peak_flops > 0 ? traits.peak_flops : gpu_traits(a100.name, 80, precision, 0).peak_flops;
  const int ranks = options.ranks.value_or(std::max(1, narrow<int>(here.gpus.size())));
  return {traits, ranks, ranks * peak * kShareOfPeak,
          fmt::format("{:.3g} TFLOP/s on each GPU", peak * kShareOfPeak / 1e12)};
}

// Judged from the first block's rows.
double flops_per_sequence(const ModelConfig& model, const BlockSource& data) {
  const Samples samples = data.read_block(0, 0);
  WorkCounts work{.sequences = static_cast<double>(samples.size())};
  for (int64_t i = 0; i < samples.size(); ++i) {
    const double length = samples[i].length();
    work.tokens += length;
    work.squared_lengths += length * length;
    work.masked_tokens += samples[i].masked_count();
  }
  return training_flops(model, work) / work.sequences;
}

void show_disk(const Config& config, const std::vector<PhasePlan>& plans) {
  const int64_t each = 3 * ParameterTable(config.model).parameter_count() * int64_t{sizeof(float)};
  int64_t count = 1;  // the one being written
  for (const PhasePlan& plan : plans)
    count +=
        std::min(config.checkpoint.keep + (plan.config.eval_data.paths.empty() ? 0 : 1), plan.config.schedule.steps);
  const auto free = narrow<int64_t>(std::filesystem::space(require_writable(config.output_dir)).available);
  log::info("disk: {} for each checkpoint, and at most {} in all; {} is free", format_bytes(each),
            format_bytes(each * count), format_bytes(free));
  if (each * count > free)
    log::warn("the checkpoints may not fit on the disk. Lower checkpoint.keep, or choose another output_dir");
}

}  // namespace

void dry_run(const Config& config, const DryRunOptions& options, const OpenTask& open_task) {
  for (const std::string& warning : config.warnings) log::warn("{}", warning);
  if (config.init_from && is_folder(*config.init_from)) config.model.require_shape_of(*config.init_from);
  const Machine machine = imagine_machine(config, options);
  std::vector<PhasePlan> plans;
  for (const PhaseConfig& phase : config.phases) {
    if (options.only_phase.value_or(phase.number) == phase.number)
      plans.push_back(PhasePlan::open(config, phase, open_task));
  }
  CpuBackend planner(1, machine.traits);  // only its traits are used
  const MemoryPlan memory = plan_memory(planner, config, machine.ranks, plans, {});

  log::info("dry run for {} of {}, each with {}", counted(machine.ranks, "rank"), machine.traits.description,
            format_bytes(machine.traits.memory_bytes));
  log::info("model: {} parameters, which with gradients and moments take {} on each rank",
            ParameterTable(config.model).parameter_count(), format_bytes(memory.learner_bytes));
  double all_seconds = 0;
  for (size_t i = 0; i < plans.size(); ++i) {
    const PhaseConfig& phase = plans[i].config;
    if (!phase.trains()) continue;
    const Task& task = *plans[i].task;
    const double sequences = static_cast<double>(phase.schedule.steps) * static_cast<double>(phase.global_batch_size);
    const double seconds = sequences * flops_per_sequence(config.model, task.training_data()) / machine.flops;
    all_seconds += seconds;
    log::info(
        "phase {}: {} steps | micro-batch {} | memory {} | {:.3g} passes over the data ({} sequences) | time about {}",
        phase.number, phase.schedule.steps, plans[i].model.limits.sequences,
        format_bytes(memory.learner_bytes + memory.pass_bytes[i]),
        sequences / static_cast<double>(task.summary().samples), task.summary().samples, format_duration(seconds));
  }
  show_disk(config, plans);
  log::info("time: about {} in all. This is an estimate, which assumes {}", format_duration(all_seconds),
            machine.assumption);
  log::info("the config and the data are in order, and nothing was written");
}

}  // namespace bert
