// Making and comparing large tensors without moving them to the host, for trials of one way against another.
#pragma once

#include <cstdint>

#include "kernels/cuda/kernels.h"

namespace bert::cuda {

// Uniform values around 0, which depend only on the key and their index.
void fill_random(const Tensor& tensor, uint64_t key, float deviation, const Context& context);

// How two tensors differ over one block's share of them.
struct Comparison {
  double squared_difference, squared_wanted;
  float largest_difference, largest_wanted;
  int64_t unequal_words;
};

// Compares `got` times `scale` with `wanted`. Returns rows of Comparison, which lie in the working space.
Tensor compare(const Tensor& got, const Tensor& wanted, float scale, const Context& context);

}  // namespace bert::cuda
