// The product of two packed tiles of bf16, on the calling thread. It is the only use of oneDNN.
#pragma once

#include "kernels/cpu/kernels.h"

namespace bert::cpu {

// sums[rows, columns] (+)= left[rows, depth] * right[depth, columns], with no gaps between rows.
struct PackedTiles {
  // The sizes are multiples of these, which suit AMX's tiles and leave few shapes for oneDNN to compile.
  static constexpr int64_t kRowMultiple = 32;
  static constexpr int64_t kDepthMultiple = 32;
  static constexpr int64_t kPanelWidth = 64;

  const Bf16* left;
  const Bf16* right;  // panels of [depth / 2, kPanelWidth, 2], since the instructions take two terms of a sum at once
  float* sums;
  int64_t rows, columns, depth;
  Write write;
};

// Only if bf16_instructions() names some.
void multiply_with_onednn(const PackedTiles& tiles);

}  // namespace bert::cpu
