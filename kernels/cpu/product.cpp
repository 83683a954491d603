// Shares a product among the threads. The choices follow from the shapes and the number of threads, and never from a
// clock, so that runs repeat bit for bit.
#include "kernels/cpu/product.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace bert::cpu {
namespace {

constexpr int kThreadsOfFixedTiles = 16;
constexpr int64_t kLeastSplitDepth = 1024;
constexpr int64_t kSplitValuesPerThread = int64_t{1} << 19;

struct Tiling {
  int64_t rows, columns;  // of a part
  int64_t cost;           // the multiply-adds until the last thread has finished, for each unit of depth
};

// Tries smaller and smaller parts, and keeps the size with which the last thread would finish soonest.
Tiling choose_tiling(const Product& product, const PartLimits& limits, int64_t threads, int64_t splits) {
  const int64_t row_multiple = std::lcm(limits.row_multiple, product.row_multiple);
  const int64_t least_down = ceil_div(product.rows, limits.most_rows);
  const int64_t least_across = ceil_div(product.columns, limits.most_columns);
  const int64_t most_parts = least_down * least_across + 16 * threads;
  Tiling best{.cost = std::numeric_limits<int64_t>::max()};
  for (int64_t across = least_across; across * least_down <= most_parts; ++across) {
    const int64_t columns = round_up(ceil_div(product.columns, across), limits.column_multiple);
    for (int64_t down = least_down; down * across <= most_parts; ++down) {
      const int64_t rows = round_up(ceil_div(product.rows, down), row_multiple);
      const int64_t tasks = ceil_div(product.rows, rows) * ceil_div(product.columns, columns) * splits;
      const int64_t each = (rows * columns + limits.left_cost * rows + limits.right_cost * columns) / splits;
      // Threads differ in speed, and so lose a part of a task even if the tasks divide evenly.
      const int64_t cost = ceil_div(tasks, threads) * each + each * (threads - 1) / threads / 4;
      if (cost < best.cost) best = {rows, columns, cost};
      if (rows == row_multiple) break;
    }
    if (columns == limits.column_multiple) break;
  }
  return best;
}

// A weight's gradient is small and deep. Many threads would get slivers of it, and spend their time packing. So they
// take slices of the depth instead, each with a result of its own.
int64_t choose_splits(const Product& product, const PartLimits& limits, const Context& context) {
  if (context.fixed_tiles || !product.left.is_transposed || product.write != Write::accumulate) return 1;
  constexpr int64_t kCostOfAdding = 64;  // one value of a slice's result, in multiply-adds
  const int64_t values = product.rows * product.columns;
  const int64_t most =
      std::min(product.depth / kLeastSplitDepth, split_depth_bytes(context) / int64_t{sizeof(float)} / values);
  int64_t best = 1;
  int64_t least = choose_tiling(product, limits, context.threads, 1).cost * product.depth;
  for (int64_t splits = 2; splits <= most; splits *= 2) {
    const int64_t cost = choose_tiling(product, limits, context.threads, splits).cost * product.depth +
                         kCostOfAdding * splits * values / context.threads;
    if (cost < least) best = splits;
    least = std::min(least, cost);
  }
  return best;
}

// One slice of the depth, with its result in `partial`.
Product slice_of(const Product& product, int64_t slice, int64_t splits, float* partial) {
  const int64_t first = product.depth * slice / splits;
  const auto skip = [first](Matrix& factor) {
    factor.data = static_cast<char*>(factor.data) + first * factor.stride * size_of(factor.dtype);
  };
  Product own = product;
  skip(own.left);
  skip(own.right);
  own.depth = product.depth * (slice + 1) / splits - first;
  own.result = {partial + slice * product.rows * product.columns, DType::f32, product.columns};
  own.write = Write::overwrite;
  return own;
}

void add_slices(const Product& product, int64_t splits, const float* partial, const Context& context) {
  for_each_run("slices of a product", product.rows, product.columns * splits, context,
               [&](int64_t first, int64_t end, int /*thread*/) {
                 for (int64_t row = first; row < end; ++row) {
                   auto* result = product.result.at<float>(row, 0);
                   for (int64_t slice = 0; slice < splits; ++slice) {
                     const float* term = partial + (slice * product.rows + row) * product.columns;
                     std::transform(result, result + product.columns, term, result, std::plus());
                   }
                 }
               });
}

}  // namespace

int64_t product_room_bytes() { return std::max(fp32::room_bytes(), bf16::room_bytes()); }

int64_t split_depth_bytes(const Context& context) {
  constexpr int kLeastThreads = 8;  // fewer have large enough parts as it is
  return context.threads < kLeastThreads ? 0 : context.threads * kSplitValuesPerThread * int64_t{sizeof(float)};
}

void multiply(const char* name, const Product& product, const Context& context) {
  if (product.rows == 0 || product.depth == 0) return;
  const bool is_bf16 = product.precision == DType::bf16;
  const PartLimits limits = is_bf16 ? bf16::part_limits(product) : fp32::part_limits(product);
  const auto multiply_part = is_bf16 ? bf16::multiply_part : fp32::multiply_part;
  const int64_t splits = choose_splits(product, limits, context);
  // oneDNN may order a sum by the size of the part. Our own kernel does not.
  const int threads = context.fixed_tiles && is_bf16 ? kThreadsOfFixedTiles : context.threads;
  const Tiling tiling = choose_tiling(product, limits, threads, splits);
  const int64_t across = ceil_div(product.columns, tiling.columns);
  const int64_t parts = ceil_div(product.rows, tiling.rows) * across;
  const Workspace space(context, product_room_bytes(), splits > 1 ? split_depth_bytes(context) : 0);
  for_each_task(name, parts * splits, context, [&](int64_t task, int thread) {
    const int64_t row = task % parts / across * tiling.rows;
    const int64_t column = task % across * tiling.columns;
    const Part part{row, std::min(tiling.rows, product.rows - row), column,
                    std::min(tiling.columns, product.columns - column)};
    multiply_part(splits > 1 ? slice_of(product, task / parts, splits, space.shared<float>()) : product, part,
                  space.room(thread));
  });
  if (splits > 1) add_slices(product, splits, space.shared<float>(), context);
}

}  // namespace bert::cpu
