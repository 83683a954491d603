#include "dist/device.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <sstream>

#include "backend/cpu_backend.h"
#include "core/log.h"
#include "dist/threads.h"

namespace bert {
namespace {

void require_cpu(const World& world, const DeviceRequest& request) {
  if (request.kind == DeviceRequest::Kind::cuda) {
    reject("device is cuda, but this build has no CUDA back end. Pass device=cpu to train on the CPU");
  }
  if (!request.kind && host::has_nvidia_gpu()) {
    reject("{} has an NVIDIA GPU, but this build has no CUDA back end. Pass device=cpu to train on the CPU",
           world.host());
  }
  if (request.precision.value_or(DeviceRequest::Precision::fp32) != DeviceRequest::Precision::fp32) {
    reject("the CPU runs fp32 only. Pass precision=fp32 or precision=auto");
  }
}

CoreLayout survey_cores(const World& world) {
  CoreLayout layout{.local_rank = world.local_rank(),
                    .allowed = static_cast<int>(host::allowed_cores().size()),
                    .quota = host::core_quota()};
  for (const std::string& list : world.gather_on_host(fmt::format("{}", fmt::join(host::bound_cores(), " ")))) {
    std::istringstream stream(list);
    layout.bound.emplace_back(std::istream_iterator<int>(stream), std::istream_iterator<int>());
  }
  const char* variable = std::getenv("OMP_NUM_THREADS");
  if (variable != nullptr && std::atoi(variable) > 0) layout.omp_num_threads = std::atoi(variable);
  return layout;
}

// One line for the job, however many ranks have something to say.
void warn_once(const World& world, const std::string& warning) {
  const auto warnings =
      world.gather(warning.empty() ? "" : fmt::format("rank {} on {} {}", world.rank(), world.host(), warning));
  const auto first = std::ranges::find_if_not(warnings, &std::string::empty);
  if (first != warnings.end()) log::warn("{}", *first);
}

}  // namespace

Device open_device(const World& world, const DeviceRequest& request) {
  world.together([&] { require_cpu(world, request); });
  const ThreadChoice choice = choose_threads(survey_cores(world), request.threads);
  warn_once(world, choice.warning);
  // Every rank must plan the same passes, so the smallest host decides.
  const DeviceTraits traits = CpuBackend::default_traits(narrow<int>(world.minimum(choice.threads)),
                                                         world.minimum(host::memory_bytes() / world.local_size()));
  log::info("ranks: {} | device: {} | threads per rank: {}", world.size(), traits.description, choice.threads);
  return {std::make_unique<CpuBackend>(choice.threads, traits), make_mpi_communicator(world)};
}

}  // namespace bert
