#include "dist/threads.h"

#include <fmt/format.h>

#include <algorithm>

namespace bert {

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
  }
  return choice;
}

}  // namespace bert
