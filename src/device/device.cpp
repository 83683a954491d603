#include "device/device.h"

#include <omp.h>

#include <algorithm>

#include "backend/cpu_backend.h"
#include "cluster/threads.h"
#include "core/log.h"
#include "core/progress.h"
#include "device/gpus.h"

namespace bert {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Gpu, uuid, name, generation, memory_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GpuReport, host, first_rank_of_host, gpus, problem, has_unusable_gpu)

namespace {

std::vector<GpuReport> survey_gpus(const World& world) {
  GpuReport mine{.host = world.host(),
                 .first_rank_of_host = world.first_rank_of_host(),
                 .has_unusable_gpu = host::has_nvidia_gpu()};
  world.together([&] { find_gpus(mine); });
  return world.gather(mine);
}

// `auto` stays fp32, so that a config trains alike on every processor. The log says what would be faster.
void advise_on_precision(const World& world, std::optional<Precision> asked) {
  const std::vector<std::string> lacking = world.gather(cpu::bf16_instructions().empty() ? world.host() : "");
  const auto first = std::ranges::find_if_not(lacking, &std::string::empty);
  if (first == lacking.end()) {
    if (!asked)
      log::info("this processor has {}, so precision=bf16 would train faster than fp32", cpu::bf16_instructions());
  } else if (asked == Precision::bf16) {
    log::warn("precision is bf16, but {}. The results are the same to rounding, and precision=fp32 is faster {}",
              cpu::has_bf16_library() ? fmt::format("the processor of {} offers neither AVX512-BF16 nor AMX", *first)
                                      : "this build's oneDNN is older than version 3",
              cpu::has_bf16_library() ? "there" : "until it is rebuilt with a newer one");
  }
}

Device open_cpu(const World& world, const DeviceRequest& request) {
  const Precision precision = request.precision.value_or(Precision::fp32);
  world.together([&] {
    CpuBackend::require_precision(precision);
    if (request.cudnn_attention)
      reject("attention is cudnn, which needs a GPU, and the CPU trains. Pass attention=fused");
  });
  const ThreadChoice choice = settle_threads(world, request.threads, NumaNodes::matter);
  // Every rank must plan the same micro-batches, so the smallest host decides.
  const DeviceTraits traits =
      CpuBackend::default_traits(request.reproducible ? 1 : narrow<int>(world.minimum(choice.threads)),
                                 world.minimum(host::memory_bytes() / world.local_size()), precision);
  omp_set_num_threads(choice.threads);  // for the loops outside the back end, such as drawing the first weights
  log::info("ranks: {} | device: {} | threads per rank: {}", world.size(), traits.description, choice.threads);
  advise_on_precision(world, request.precision);
  return {.backend = std::make_unique<CpuBackend>(choice.threads, traits, request.reproducible),
          .communicator = make_mpi_communicator(world, request.reduction),
          .is_underused = !choice.warning.empty(),
          .wire = request.reduction};
}

}  // namespace

Device open_device(const World& world, const DeviceRequest& request, const AttentionShape& attention) {
  progress::enter("choosing the device");
  if (request.kind == DeviceRequest::Kind::cpu) return open_cpu(world, request);
  const std::vector<GpuReport> reports = survey_gpus(world);
  if (!request.kind && !any_gpu(reports)) return open_cpu(world, request);

  GpuChoice choice;
  world.together([&] { choice = choose_gpus(reports, request.precision); });
  if (!choice.warning.empty()) log::warn("{}", choice.warning);
  Device device = open_gpu(world, choice, request, attention);
  device.is_underused = !choice.warning.empty();
  const int index = choice.index_by_rank[world.rank()];
  const Gpu& gpu = reports[world.rank()].gpus[index];
  device.gpu = fmt::format("GPU {} ({}, {})", index, gpu.name, gpu.uuid);
  log::info("ranks: {} | device: {}", world.size(), device.backend->traits().description);
  return device;
}

}  // namespace bert
