// The two kernels of column_sums.cuh: one sums parts of the rows, and the other adds the parts to the gradients.
#include <algorithm>

#include "kernels/cuda/column_sums.cuh"

namespace bert::cuda {
namespace {

constexpr int kColumns = 16;        // for each block of add_parts: few, so that the blocks fill the card
constexpr int kLanes = 64;          // rows of threads in such a block
constexpr int64_t kLeastRows = 16;  // in a part: with fewer, its sums would be much of the traffic

struct Targets {
  float* first;
  float* second;
  float* third;
};

// Grid: strips of 1024 columns along x, and parts of the rows along y. Block: 128 threads. A thread owns 8 columns, and
// sums them over every gridDim.y-th row.
template <class T>
__global__ void sum_part_of_rows(Tensor values, RowFilter filter, ColumnSums sums) {
  const int column = Strips::column();
  Floats<> sum;
  const auto fetch_row = [&](int row) {
    const bool wanted = filter.keys == nullptr || filter.keys[row] == filter.wanted;
    return wanted ? fetch(values.row<T>(row) + column, sums.width - column) : Fetched<T>();
  };
  for_each_fetched<kFetchesAhead<T, 1>>(blockIdx.y, values.rows, gridDim.y, fetch_row,
                                        [&](int, const Fetched<T>& fetched) { sum += fetched.widen(); });
  sums.write(blockIdx.y, 0, column, sum);
}

// Grid: a block for every 16 columns along x, and for each target along y. Block: 4 by 64 threads. A thread owns 4
// columns of every 64th part. The first row of threads then adds the 64 sums to the target, in order.
__global__ void add_parts(ColumnSums sums, Targets targets) {
  __shared__ __align__(16) float by_lane[kLanes][kColumns];
  float* target = blockIdx.y == 0 ? targets.first : blockIdx.y == 1 ? targets.second : targets.third;
  if (target == nullptr) return;
  const int64_t first_column = int64_t{blockIdx.x} * kColumns;
  const int64_t column = first_column + threadIdx.x * 4;
  Floats<4> sum;
  const auto fetch_part = [&](int part) {
    return fetch_whole<4>(sums.memory + (part * sums.targets + blockIdx.y) * sums.padded_width + column);
  };
  for_each_fetched<4>(threadIdx.y, column < sums.padded_width ? sums.parts : 0, kLanes, fetch_part,
                      [&](int, const Fetched<float, 4>& fetched) { sum += fetched.widen(); });
  *reinterpret_cast<float4*>(&by_lane[threadIdx.y][threadIdx.x * 4]) = make_float4(sum[0], sum[1], sum[2], sum[3]);
  __syncthreads();
  if (threadIdx.y != 0) return;
  Floats<4> total = load<4>(target + column, sums.width - column);
#pragma unroll 8
  for (int lane = 0; lane < kLanes; ++lane) total += load_whole<4>(&by_lane[lane][threadIdx.x * 4]);
  store(target + column, total, sums.width - column);
}

}  // namespace

ColumnSums::ColumnSums(int64_t rows, int64_t max_parts, int64_t width, int targets, const Context& context)
    : width(width), padded_width(round_up(width, kGroup)), targets(targets) {
  const int64_t room = std::min(kPartialSums / (targets * padded_width), max_parts);
  parts = std::min(ceil_div(rows, kLeastRows), std::max<int64_t>(room, 1));
  memory = static_cast<float*>(context.take(parts * targets * padded_width * int64_t{sizeof(float)}));
}

std::optional<ColumnSums> ColumnSums::if_room_for(int64_t parts, int64_t width, const Context& context) {
  // The constructor never takes more than kPartialSums, however large the working space is.
  const int64_t room = std::min(kPartialSums, context.scratch.bytes() / int64_t{sizeof(float)});
  if (parts * round_up(width, kGroup) > room) return std::nullopt;
  return ColumnSums(parts * kLeastRows, parts, width, 1, context);
}

void ColumnSums::add_to(const Context& context, float* first, float* second, float* third) const {
  if (parts == 0) return;
  launch(add_parts, {ceil_div(width, kColumns), targets, dim3(kColumns / 4, kLanes)}, context, *this,
         Targets{first, second, third});
}

void add_column_sums(const Tensor& values, int64_t width, float* target, RowFilter filter, const Context& context) {
  const ColumnSums sums(values.rows, Strips::max_parts(width), width, 1, context);
  dispatch(values.dtype, [&](auto tag) {
    launch(sum_part_of_rows<typename decltype(tag)::type>, Strips::grid(sums), context, values, filter, sums);
  });
  sums.add_to(context, target);
}

}  // namespace bert::cuda
