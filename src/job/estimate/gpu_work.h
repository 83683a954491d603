// What the plain path launches on a GPU, with the arithmetic and the traffic of each launch. It is derived from sizes
// alone, and tests/profile/test_gpu_work.py holds it to the simulator's counts.
#pragma once

#include <cstdint>
#include <vector>

#include "backend/backend.h"
#include "model/flops.h"
#include "optim/optimizer.h"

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
// LAMB and AdamW sweep three times: for the gradient's norm, for the moments and the direction, and for the weights.
// StableAdamW sweeps for the norm and for the step, and is taken to sweep again wherever it may clip.
inline double optimizer_bytes(const OptimizerConfig& config, DType working) {
  const bool is_stable = config.kind == OptimizerConfig::Kind::stable_adamw;
  const double in_fp32 = is_stable ? 8 + (config.max_grad_norm > 0 ? 8 : 0) + 28 : 4 + 28 + 12;
  return in_fp32 + (working == DType::f32 ? 0 : 2);
}

}  // namespace bert
