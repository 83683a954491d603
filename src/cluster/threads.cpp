#include "cluster/threads.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "cluster/control_groups.h"
#include "cluster/world.h"
#include "core/log.h"

namespace bert {
namespace {

CoreLayout survey_cores(const World& world, NumaNodes nodes) {
  const host::Cores allowed = host::allowed_cores();
  CoreLayout layout{.bound = world.gather_on_host(host::bound_cores()),
                    .local_rank = world.local_rank(),
                    .allowed = static_cast<int>(allowed.size()),
                    .quota = GroupLimits::read().cores,
                    .numa_node = host::numa_nodes(nodes == NumaNodes::matter ? allowed : host::Cores())};
  const char* variable = std::getenv("OMP_NUM_THREADS");
  if (variable != nullptr && std::atoi(variable) > 0) layout.omp_num_threads = std::atoi(variable);
  return layout;
}

// A thread reads another node's memory slowly. A few threads fit on one node, and Linux mostly keeps them there.
std::string numa_advice(const CoreLayout& layout, int threads) {
  std::set<int> all;
  std::set<int> own;
  for (const auto& [core, node] : layout.numa_node) {
    all.insert(node);
    if (layout.bound[layout.local_rank].contains(core)) own.insert(node);
  }
  const int64_t host_threads = threads * std::ssize(layout.bound);
  if (own.size() < 2 || threads == 1 || host_threads * std::ssize(all) <= std::ssize(layout.numa_node)) return "";
  return fmt::format(
      "has its {} threads on {} NUMA nodes, whose memory is slow to reach from each other. Start one rank per NUMA "
      "node: `mpiexec --map-by ppr:1:numa --bind-to numa`, or `srun --ntasks-per-node={} -c {} --cpu-bind=ldoms`",
      threads, own.size(), all.size(), layout.numa_node.size() / all.size());
}

}  // namespace

ThreadChoice choose_threads(const CoreLayout& layout, std::optional<int> requested) {
  const host::Cores& mine = layout.bound[layout.local_rank];
  const int ranks = static_cast<int>(layout.bound.size());
  const int bound = static_cast<int>(mine.size());
  double share = 1e-6;  // so that thirds add up to a whole
  for (const int core : mine) {
    const auto sharers = std::ranges::count_if(layout.bound, [&](const auto& cores) { return cores.contains(core); });
    share += 1.0 / static_cast<double>(sharers);
  }
  const int fair = std::max(1, std::min(layout.allowed, layout.quota.value_or(layout.allowed)) / ranks);
  const int usable = std::max(1, std::min(static_cast<int>(share), layout.quota ? fair : bound));

  ThreadChoice choice{requested.value_or(std::min(usable, layout.omp_num_threads.value_or(usable)))};
  if (usable < fair && (!requested || *requested > usable)) {
    choice.warning = fmt::format(
        "is bound to {} of the {} cores that the node could give it. Launch with `mpiexec --bind-to none` (or `srun -c "
        "{}`) to use them all",
        usable, fair, fair);
  } else if (!requested && choice.threads < usable) {
    choice.warning = fmt::format("uses {} of its {} cores because of OMP_NUM_THREADS. Unset it, or set threads={}",
                                 choice.threads, usable, usable);
  } else {
    choice.warning = numa_advice(layout, choice.threads);
  }
  return choice;
}

ThreadChoice settle_threads(const World& world, std::optional<int> requested, NumaNodes nodes) {
  ThreadChoice choice = choose_threads(survey_cores(world, nodes), requested);
  // One line for the job, however many ranks have something to say.
  const auto warnings = world.gather(
      choice.warning.empty() ? "" : fmt::format("rank {} on {} {}", world.rank(), world.host(), choice.warning));
  const auto first = std::ranges::find_if_not(warnings, &std::string::empty);
  if (first != warnings.end()) log::warn("{}", choice.warning = *first);
  return choice;
}

}  // namespace bert
