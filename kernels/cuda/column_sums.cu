#include <algorithm>

#include "kernels/cuda/column_sums.cuh"

namespace bert::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kColumns = 32;  // per block of the second kernel: one 128-byte line of every part
constexpr int kLanes = 32;    // which take every 32nd part

struct Targets {
  float* first;
  float* second;
  float* third;
};

template <class T>
__global__ void sum_part_of_rows(Tensor values, RowFilter filter, ColumnSums sums) {
  const int64_t column = (int64_t{blockIdx.x} * kThreads + threadIdx.x) * kGroup;
  if (column >= sums.width) return;
  Floats<> sum;
#pragma unroll 2
  for (int64_t row = blockIdx.y; row < values.rows; row += gridDim.y) {
    if (filter.keys == nullptr || filter.keys[row] == filter.wanted) {
      sum += load(values.row<T>(row) + column, sums.width - column);
    }
  }
  sums.write(blockIdx.y, 0, column, sum);
}

__global__ void add_parts(ColumnSums sums, Targets targets) {
  __shared__ __align__(16) float by_lane[kLanes][kColumns];
  float* target = blockIdx.y == 0 ? targets.first : blockIdx.y == 1 ? targets.second : targets.third;
  if (target == nullptr) return;
  const int64_t first_column = int64_t{blockIdx.x} * kColumns;
  const int64_t column = first_column + threadIdx.x * 4;
  Floats<4> sum;
  for (int64_t part = threadIdx.y; part < sums.parts && column < sums.padded_width; part += kLanes) {
    sum += load<4>(sums.memory + (part * sums.targets + blockIdx.y) * sums.padded_width + column);
  }
  store(&by_lane[threadIdx.y][threadIdx.x * 4], sum);
  __syncthreads();
  if (threadIdx.y != 0) return;
  Floats<4> total = load<4>(target + column, sums.width - column);
#pragma unroll 4
  for (int lane = 0; lane < kLanes; ++lane) total += load<4>(&by_lane[lane][threadIdx.x * 4]);
  store(target + column, total, sums.width - column);
}

}  // namespace

ColumnSums::ColumnSums(int64_t rows, int64_t rows_per_part, int64_t width, int targets, const Context& context)
    : width(width), padded_width(round_up(width, kGroup)), targets(targets) {
  constexpr int64_t kMaxParts = 1024;
  const int64_t room = std::clamp<int64_t>(kPartialSums / (targets * padded_width), 1, kMaxParts);
  parts = std::min(ceil_div(rows, rows_per_part), room);
  memory = static_cast<float*>(context.take(parts * targets * padded_width * int64_t{sizeof(float)}));
}

void ColumnSums::add_to(const Context& context, float* first, float* second, float* third) const {
  if (parts == 0) return;
  launch(add_parts, {ceil_div(width, kColumns), targets, dim3(kColumns / 4, kLanes)}, context, *this,
         Targets{first, second, third});
}

void add_column_sums(const Tensor& values, int64_t width, float* target, RowFilter filter, const Context& context) {
  const ColumnSums sums(values.rows, 32, width, 1, context);
  dispatch(values.dtype, [&](auto tag) {
    launch(sum_part_of_rows<typename decltype(tag)::type>, {ceil_div(width, kThreads * kGroup), sums.parts, kThreads},
           context, values, filter, sums);
  });
  sums.add_to(context, target);
}

}  // namespace bert::cuda
