// --benchmark: times training on this launch's devices, with no data and without writing to output_dir.
#pragma once

#include <cstdint>
#include <optional>

#include "cluster/world.h"
#include "train/phase_plan.h"

namespace bert {

struct BenchmarkOptions {
  static constexpr int64_t kUsualSteps = 5;

  int64_t steps = kUsualSteps;  // that are timed in each phase, after one that is not
  std::optional<int> only_phase;
};

// Checks and tunes as a run does. Standard output ends with a JSON object for each phase.
void run_benchmark(const World& world, const Config& config, const BenchmarkOptions& options, const Workload& workload);

}  // namespace bert
