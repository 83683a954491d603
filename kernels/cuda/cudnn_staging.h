// What cuDNN's attention needs besides an Attention op's own tensors.
#pragma once

#include "kernels/cuda/kernels.h"

namespace bert::cuda {

// For a graph of B sequences of up to S tokens. Those that the micro-batch lacks are empty, and come last.
struct CudnnStaging {
  Tensor lengths;        // [B, 1] i32
  Tensor qkv_starts;     // [B + 1, 1] u64, in values
  Tensor output_starts;  // [B + 1, 1] u64
  Tensor seed;           // [1, 1] u64, of dropout
  Tensor counter;        // [1, 1] u64
  Tensor statistics;     // [B * A, S] fp32: op.log_sum_exp, padded
};

// Writes every table but the statistics.
void describe_batch(const Attention& op, const CudnnStaging& staging, const Context& context);
void pack_statistics(const Attention& op, const CudnnStaging& staging, const Context& context);
void pad_statistics(const Attention& op, const CudnnStaging& staging, const Context& context);

}  // namespace bert::cuda
