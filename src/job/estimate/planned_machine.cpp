#include "job/estimate/planned_machine.h"

#include <algorithm>
#include <cmath>

#include "backend/cpu_backend.h"
#include "backend/gpu_traits.h"
#include "cluster/host.h"
#include "core/log.h"
#include "core/text.h"
#include "device/gpus.h"

namespace bert {
namespace {

constexpr double kFlopsPerCore = 50e9;           // a rough rate, not a measurement
constexpr double kBf16FlopsPerCore = 90e9;       // the same, with instructions for bf16
constexpr double kDefaultBusGbPerSecond = 12.5;  // one link of 100 Gb/s to each host
constexpr const char* kDefaultCard = "A100 SXM 40GB";

// One of the flags that describe GPUs, or null.
const char* gpu_flag_in(const MachineRequest& request) {
  if (request.gpu) return "--gpu";
  if (request.gpu_memory_bytes) return "--gpu-memory";
  return request.bus_gb_per_second ? "--bus-bandwidth" : nullptr;
}

PlannedMachine plan_for_cpu(const DeviceRequest& device, const MachineRequest& request) {
  if (const char* flag = gpu_flag_in(request)) {
    reject("{} is given, but device is cpu. Remove it, or pass device=cuda", flag);
  }
  const Precision precision = device.precision.value_or(Precision::fp32);
  if (precision != Precision::fp32 && precision != Precision::bf16) {
    reject("the CPU runs only fp32 and bf16. Pass precision=auto, or --gpu NAME to plan for GPUs");
  }
  const bool is_faster = precision == Precision::bf16 && !cpu::bf16_instructions().empty();
  const double flops_per_core = is_faster ? kBf16FlopsPerCore : kFlopsPerCore;
  const int ranks = request.ranks.value_or(1);
  const int cores = narrow<int>(host::allowed_cores().size());
  return {.traits = CpuBackend::default_traits(device.reproducible ? 1 : device.threads.value_or(cores / ranks),
                                               host::memory_bytes() / ranks, precision),
          .ranks = ranks,
          .cpu_flops = cores * flops_per_core,
          .assumption = fmt::format("this host's {} cores at {} GFLOP/s each", cores, flops_per_core / 1e9)};
}

Gpu imagine_gpu(const std::optional<std::string>& name) {
  const Card& card = parse_card(name.value_or(kDefaultCard), "--gpu");
  if (!name) {
    log::info("no GPU is here, so the plan is for the {}. To name another card, pass --gpu NAME", card.name);
  } else if (to_lower(*name) != to_lower(card.name)) {
    log::info("--gpu {} is taken to be the {}", printable(*name), card.name);
  }
  return {.name = card.name, .generation = card.generation, .memory_bytes = std::llround(card.memory_gib * 0x1p30)};
}

const Card& card_for_rates(const Gpu& gpu) {
  if (const Card* card = find_card(gpu.name)) return *card;
  log::warn("the rates of the {} are not known, so times are those of the {}. Pass --gpu NAME for a card more like it",
            gpu.name, kDefaultCard);
  return *find_card(kDefaultCard);
}

std::string assumption_of(const Card& card, const GpuCluster& cluster) {
  const GpuRates& rates = cluster.rates;
  std::string text = fmt::format(
      "no tuning, and that the {} sustains {:.3g} TFLOP/s in products, {:.3g} in attention "
      "and {:.0f} GB/s in memory",
      card.name, rates.product_flops / 1e12, rates.attention_flops / 1e12, rates.memory_bytes / 1e9);
  if (cluster.ranks == 1) return text;
  return fmt::format("{}, with an all-reduce at {:g} GB/s (--bus-bandwidth)", text, cluster.bus_bytes_per_second / 1e9);
}

}  // namespace

PlannedMachine PlannedMachine::choose(const Config& config, const MachineRequest& request) {
  const DeviceRequest& device = config.device;
  if (device.kind == DeviceRequest::Kind::cpu) return plan_for_cpu(device, request);
  GpuReport here;
  if (!request.gpu) find_gpus(here);
  if (!device.kind && here.gpus.empty() && gpu_flag_in(request) == nullptr) return plan_for_cpu(device, request);

  const Gpu gpu = here.gpus.empty() ? imagine_gpu(request.gpu) : here.gpus[0];
  const char* host = here.gpus.empty() ? "the planned hosts" : "this host";
  const Precision precision = choose_gpus({{.host = host, .gpus = {gpu}}}, device.precision).precision;
  DeviceTraits traits =
      gpu_traits(gpu.name, gpu.generation, precision, request.gpu_memory_bytes.value_or(gpu.memory_bytes));
  traits.uses_cudnn = device.cudnn_attention;
  const Card& card = card_for_rates(gpu);
  const GpuCluster cluster{.rates = GpuRates::assumed(card, precision, config.attention_shape()),
                           .traits = traits,
                           .ranks = request.ranks.value_or(std::max(1, narrow<int>(here.gpus.size()))),
                           .bus_bytes_per_second = 1e9 * request.bus_gb_per_second.value_or(kDefaultBusGbPerSecond)};
  if (device.cudnn_attention) log::info("attention is cudnn, but times are estimated for the fused kernels");
  return {.traits = traits, .ranks = cluster.ranks, .gpus = cluster, .assumption = assumption_of(card, cluster)};
}

double PlannedMachine::step_seconds(const Config& config, const PhasePlan& plan, const WorkCounts& row) const {
  if (gpus) return bert::step_seconds(*gpus, config, plan, row);
  const double repeats = config.gradient_checkpointing ? 4.0 / 3 : 1;  // forward is a third of the work
  return static_cast<double>(plan.batches.full.sequences(row.tokens)) * repeats *
         training_flops(plan.model, ParameterTable(plan.model), row) / cpu_flops;
}

}  // namespace bert
