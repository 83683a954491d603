// Sums over rows, for the gradients of biases and gains. The rows are cut into parts by their count alone, and the
// parts are added in order, so the result does not depend on the number of threads.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>

#include "kernels/cpu/kernels.h"

namespace bert::cpu {

struct ColumnSums {
  static constexpr int64_t kMaxParts = 64;

  // Called with a part's rows and its zeroed sums: one run of `width` floats per target.
  using PartFunction = std::function<void(int64_t first_row, int64_t end_row, float* sums)>;

  static int64_t bytes(int64_t total_width) { return kMaxParts * round_up(total_width, 16) * int64_t{sizeof(float)}; }
  // Adds the sums to `targets`; a null target is skipped.
  static void add(int64_t rows, int64_t width, std::initializer_list<float*> targets, const Context& context,
                  const PartFunction& sum_part);
};

}  // namespace bert::cpu
