// Sums over rows, for the gradients of biases and gains. The rows are cut into parts by their count alone, and the
// parts are added in order, so the result does not depend on the number of threads.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>

#include "kernels/cpu/parallel.h"

namespace bert::cpu {

struct ColumnSums {
  static constexpr int64_t kPartRows = 96;

  // Each target has `width` values. A null target is skipped.
  using Targets = std::initializer_list<float*>;
  // Called with a row, and with its part's sums so far: one run of `width` floats for each target.
  using RowFunction = std::function<void(int64_t row, float* sums, Room room)>;

  static int64_t stride(int64_t total_width) { return round_up(total_width, 16); }
  static int64_t bytes(int64_t rows, int64_t total_width);

  // Adds to `targets` what `sum_row` finds in each row of a tensor.
  static void add(const char* name, const Tensor& tensor, Targets targets, const Context& context,
                  const RowFunction& sum_row);
  // The second half alone, for a kernel that has summed parts of kPartRows by itself.
  static void add_parts(const float* sums, int64_t parts, int64_t width, Targets targets, const Context& context);
};

}  // namespace bert::cpu
