// Turns the summed gradient into new weights, with LAMB, AdamW or StableAdamW. It works on the flat buffers, and knows
// no layer.
#pragma once

#include <cstdint>
#include <vector>

#include "backend/arena.h"

namespace bert {

struct OptimizerConfig {
  enum class Kind { lamb, adamw, stable_adamw };

  Kind kind = Kind::lamb;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-6;
  double weight_decay = 0.01;
  double max_grad_norm = 1;  // 0 turns clipping off
  bool bias_correction = true;
};

// One named tensor in the flat buffers.
struct OptimizedTensor {
  int64_t offset;
  int64_t size;
  bool decays;
  FrozenBefore frozen_before{};
};

// LAMB as apex defines it: the gradient is clipped as a whole, and only decayed tensors get a trust ratio.
// AdamW is the same with every trust ratio 1. StableAdamW shortens the step of a tensor whose gradient has outgrown its
// second moment.
class Optimizer {
 public:
  // `tensors` is the most that train_only() may later be given, in the order of the buffers. Only they have moments.
  Optimizer(Arena& arena, Backend& backend, const OptimizerConfig& config, const Parameter& flat,
            const std::vector<OptimizedTensor>& tensors);

  // Tensors left out keep their values. Must be called before the first step.
  void train_only(const std::vector<OptimizedTensor>& tensors);
  void zero_moments() const;
  // The phase's learning_rate. StableAdamW's weight_decay is the share that a weight loses in a step at this rate.
  void set_peak_rate(double learning_rate) { room_.peak_rate = static_cast<float>(learning_rate); }
  const Tensor& first_moment() const { return room_.first_moment; }
  const Tensor& second_moment() const { return room_.second_moment; }

  // Applies update number `count` (from 1) and returns the gradient's norm before clipping.
  // If that is not finite, nothing was changed.
  double step(int64_t count, double learning_rate, double loss_scale = 1) const;

 private:
  Backend& backend_;
  OptimizerConfig config_;
  Update room_;
  int64_t chunk_count_ = 0;
  int64_t segment_count_ = 0;
};

}  // namespace bert
