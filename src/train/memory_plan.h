// Works out what a rank's memory must hold, and so how large a micro-batch can be, before any of it is taken.
#pragma once

#include <optional>
#include <vector>

#include "train/micro_batch_size.h"
#include "train/phase_plan.h"

namespace bert {

// Of one rank.
struct MemoryPlan {
  int64_t replica_bytes = 0;
  std::vector<int64_t> micro_batch_bytes;  // for each plan
  int64_t unused_bytes = 0;                // in the phase that needs most
};

// Settles each plan's micro-batch size, and refuses what cannot fit or run. It allocates nothing. `resumed_size` is the
// one that the first plan's phase was using.
MemoryPlan plan_memory(Backend& backend, const Config& config, int ranks, std::vector<PhasePlan>& plans,
                       std::optional<MicroBatchSize> resumed_size);

// All that a rank takes to train with these options, or nothing if plan_memory() would not allow it.
std::optional<int64_t> bytes_if_it_fits(Backend& backend, const Config& config, const ModelDefinition& model,
                                        const ModelOptions& options);

}  // namespace bert
