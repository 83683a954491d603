// What the plain path launches on a GPU, with the arithmetic and the traffic of each launch. It is derived from sizes
// alone, and tests/profile/test_gpu_work.py holds it to the simulator's counts.
#pragma once

#include <cstdint>
#include <vector>

#include "backend/backend.h"
#include "model/flops.h"

namespace bert {

struct Launch {
  enum class Kind { product, weight_gradient, attention, traffic };

  Kind kind = Kind::traffic;
  double flops = 0;
  double bytes = 0;  // each value counts once, however often it is read
  int64_t rows = 0;  // of a product's result
  int64_t columns = 0;
};

struct MicroBatchShape {
  WorkCounts counts;
  bool sentence_task = true;
  bool gradient_checkpointing = false;
};

struct MicroBatchWork {
  std::vector<Launch> forward;
  std::vector<Launch> backward;  // with what checkpointing computes again
};

MicroBatchWork micro_batch_work(const ModelDefinition& model, const DeviceTraits& traits, const MicroBatchShape& shape);

// Bytes that are moved for each parameter.
constexpr double kExactSumBytesEachMicroBatch = 2 * (4 + 8);
constexpr double kExactSumBytesEachStep = 8 + 4;
// The optimizer's three sweeps: the gradient's norm, the moments and the direction, and the weights.
inline double optimizer_bytes(DType working) { return 4 + 28 + 12 + (working == DType::f32 ? 0 : 2); }

}  // namespace bert
