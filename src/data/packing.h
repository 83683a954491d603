// Lays the samples of a micro-batch end to end, with no padding between them, as the model takes them.
#pragma once

#include <cstdint>
#include <span>

#include "core/packed_batch.h"
#include "data/samples.h"

namespace bert {

struct PackingRules {
  uint64_t step_key = 0;  // with a sample's slot, it decides that sample's dropout
  bool sentence_task = true;
  int64_t row_multiple = 1;
};

// Overwrites `batch`, reusing its memory.
void pack(std::span<const Sample> samples, const PackingRules& rules, PackedBatch& batch);

}  // namespace bert
