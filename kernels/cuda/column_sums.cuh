// Sums over rows, for the gradients of biases and gains. Atomic additions would come in a different order each time,
// and round differently. So a first kernel's blocks each sum a part of the rows into working space, and a second kernel
// adds the parts in order.
#pragma once

#include <optional>

#include "kernels/cuda/memory.cuh"

namespace bert::cuda {

struct ColumnSums {
  // The first kernel's blocks should all be resident at once: each runs from start to end, so a few late ones would
  // double the time. These are an A100's multiprocessors, not the card's own, so that sums have one order everywhere.
  static constexpr int64_t kMultiprocessors = 108;

  ColumnSums(int64_t rows, int64_t max_parts, int64_t width, int targets, const Context& context);
  // For a first kernel whose number of parts is fixed. Returns nothing if their sums would not fit.
  static std::optional<ColumnSums> if_room_for(int64_t parts, int64_t width, const Context& context);

  // Stores this thread's 8 sums. All lanes of a warp must call it together.
  BERT_DEVICE void write(int64_t part, int target, int64_t column, const Floats<>& sums) const {
    store_paired(memory + (part * targets + target) * padded_width + column, swap_halves(sums), padded_width - column);
  }
  // Launches the second kernel, which adds the sums to the gradients. A null target is skipped.
  void add_to(const Context& context, float* first, float* second = nullptr, float* third = nullptr) const;

  int64_t width;
  int64_t padded_width;
  int targets;
  int64_t parts;
  float* memory;  // [parts, targets, padded_width]
};

// The grid of a first kernel in which a block takes a strip of the columns and a part of the rows. A thread owns 8
// columns.
struct Strips {
  static constexpr int kThreads = 128;
  static constexpr int kResidentBlocks = 6;

  static int64_t count(int64_t width) { return ceil_div(width, kThreads * kGroup); }
  static int64_t max_parts(int64_t width) { return kResidentBlocks * ColumnSums::kMultiprocessors / count(width); }
  static Grid grid(const ColumnSums& sums) { return {count(sums.width), sums.parts, kThreads}; }
  static BERT_DEVICE int column() { return static_cast<int>(blockIdx.x * kThreads + threadIdx.x) * kGroup; }
};

// A filter on rows: those whose key equals `wanted`, or all of them if there are no keys.
struct RowFilter {
  const int32_t* keys = nullptr;
  int32_t wanted = 0;
};

// target[0, width) += the sum of the first `width` columns of `values`.
void add_column_sums(const Tensor& values, int64_t width, float* target, RowFilter filter, const Context& context);

}  // namespace bert::cuda
