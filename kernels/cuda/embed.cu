// Embed on a GPU. Forward fuses the three lookups, LayerNorm and dropout into one sweep.
//
// In backward many tokens add to the same row of a table. One block sums all of a row's terms, so no atomic is needed
// and the order is fixed.
#include "kernels/cuda/layer_norm.cuh"

namespace bert::cuda {
namespace {

// A table row's block: a warp spans 256 channels, and the warps take turns at the rows to be summed.
constexpr int kTableWarps = 4;
constexpr int kTableColumns = 32 * kGroup;

// Grid: a block for every 8 rows. Block b takes rows b, b + gridDim.x and so on, one at a time. Block: enough whole
// warps to span a row. A thread owns 8 channels. Filler rows get zeros.
template <class T>
__global__ __launch_bounds__(kMaxRowThreads) void embed(Embed op) {
  const int column = row_column();
  RowNorm<T> norm(op.norm.gain);
  const Floats<> bias = load_bias(op.norm.bias);
  for (int64_t row = blockIdx.x; row < op.tokens.rows; row += gridDim.x) {
    Floats<> x;
    if (const int32_t token = op.tokens.as<int32_t>()[row]; token >= 0) {
      const uint64_t key = fetch_key(op.dropout, op.row_keys, row);
      const int32_t type = op.types.as<int32_t>()[row];
      const int32_t position = op.positions.as<int32_t>()[row];
      x = load_paired_row(op.word_table, token);
      const Floats<> of_type = op.type_table.present() ? load_paired_row(op.type_table, type) : Floats<>();
      const Floats<> of_position =
          op.position_table.present() ? load_paired_row(op.position_table, position) : Floats<>();
      x += of_type;
      x += of_position;
      x = norm.forward(op.norm, row, swap_halves(x), bias);
      drop_channels(op.dropout, key, x);
    }
    store_group<T>(op.output.value, row, column, x);
  }
}

// Undoes dropout and LayerNorm, and leaves the gradient of the lookups' sum in output.grad. Grid: a block for each part
// of `sums`, which takes every gridDim.x-th row. Block: as in forward, a thread owns 8 channels.
template <class T>
__global__ __launch_bounds__(kMaxRowThreads) void embed_backward(Embed op, ColumnSums sums) {
  RowNorm<T> norm(op.norm.gain);
  const auto fetch_row = [&](int row) { return SavedRow<T>::fetch(op, row); };
  const auto differentiate = [&](int row, const SavedRow<T>& saved) {
    Floats<> grad = saved.grad.widen();
    drop_channels(op.dropout, saved.key, grad);
    store_group<T>(op.output.grad, row, row_column(), norm.backward(saved, grad));
  };
  for_each_fetched<kFetchesAhead<T, 2>>(blockIdx.x, op.rows_by_token.rows, gridDim.x, fetch_row, differentiate);
  norm.write_sums(sums);
}

// Sums the rows row_at(first) to row_at(end - 1) of `grads`, and adds that to one row of a table's gradient. Where
// row_at() is negative, it adds nothing.
template <class T, class RowAt>
BERT_DEVICE void add_to_table(const Parameter& table, int64_t table_row, const Tensor& grads, int first, int end,
                              const RowAt& row_at) {
  __shared__ float by_warp[kTableWarps][kGroup][32];
  const int column = static_cast<int>(blockIdx.y * kTableColumns + threadIdx.x * kGroup);
  const auto fetch_row = [&](int i) {
    const int row = row_at(i);
    return row < 0 ? Fetched<T>() : fetch_group<T>(grads, row, column);
  };
  Floats<> sum;
  for_each_fetched<kFetchesAhead<T, 1>>(first + threadIdx.y, end, kTableWarps, fetch_row,
                                        [&](int, const Fetched<T>& fetched) { sum += fetched.widen(); });
  sum = swap_halves(sum);
  unrolled<kGroup>([&](int i) { by_warp[threadIdx.y][i][threadIdx.x] = sum[i]; });
  __syncthreads();
  if (threadIdx.y != 0) return;
  float* target = table.grad.row<float>(table_row) + column;
  Floats<> total = load_paired(target, table.grad.cols - column);
  unrolled<kTableWarps * kGroup>([&](int i) { total[i % kGroup] += by_warp[i / kGroup][i % kGroup][threadIdx.x]; });
  store_paired(target, total, table.grad.cols - column);
}

// Grid: a block for each entry of rows_by_token along x, and for every 256 channels along y. Block: 32 lanes by 4
// warps. A lane owns 8 channels, and a warp owns every fourth row of the sum.
//
// Equal tokens are neighbours in rows_by_token. The block at the start of such a run sums it, and the others return.
template <class T>
__global__ void add_to_word_table(Embed op) {
  const auto row_at = [&](int i) { return op.rows_by_token.as<int32_t>()[i]; };
  const auto token_at = [&](int i) { return op.tokens.as<int32_t>()[row_at(i)]; };
  const int first = static_cast<int>(blockIdx.x);
  const int32_t token = token_at(first);
  if (token == op.padding_token || (first > 0 && token_at(first - 1) == token)) return;
  // Most runs are short, but [MASK] is an eighth of the rows. So gallop to the run's end first: the loads of its rows
  // can then overlap.
  const auto in_run = [&](int i) { return i < op.rows_by_token.rows && token_at(i) == token; };
  int last = first;
  int leap = 1;
  for (; in_run(last + leap); leap *= 2) last += leap;
  while (leap /= 2) last += in_run(last + leap) ? leap : 0;
  add_to_table<T>(op.word_table, token, op.output.grad, first, last + 1, row_at);
}

// Grid: a block for each position along x, and for every 256 channels along y. Block: 32 lanes by 4 warps. A lane owns
// 8 channels, and a warp owns that position in every fourth sequence.
template <class T>
__global__ void add_to_position_table(Embed op) {
  const int32_t* offsets = op.offsets.as<int32_t>();
  const int position = static_cast<int>(blockIdx.x);
  add_to_table<T>(op.position_table, position, op.output.grad, 0, op.offsets.rows - 1, [&](int sequence) {
    const int end = offsets[sequence + 1];
    int row = offsets[sequence] + position;
    while (row < end && op.positions.as<int32_t>()[row] < position) ++row;  // once for each uncounted token before it
    return row < end ? row : -1;
  });
}

}  // namespace

void forward(const Embed& op, const Context& context) {
  const Tensor& output = op.output.value;
  dispatch(output.dtype, [&](auto tag) {
    launch(embed<typename decltype(tag)::type>, {ceil_div(output.rows, kRowsPerBlock), row_threads(output.cols)},
           context, op);
  });
}

void backward(const Embed& op, const Context& context) {
  const Tensor grad = op.output.grad.first_rows(op.rows_by_token.rows);
  const ColumnSums sums = row_sums(grad, 2, context);
  const int64_t slices = ceil_div(grad.cols, kTableColumns);
  dispatch(grad.dtype, [&](auto tag) {
    using T = typename decltype(tag)::type;
    launch(embed_backward<T>, {sums.parts, row_threads(grad.cols)}, context, op, sums);
    if (op.word_table.grad.present())
      launch(add_to_word_table<T>, {grad.rows, slices, dim3(32, kTableWarps)}, context, op);
    if (op.position_table.grad.present()) {
      launch(add_to_position_table<T>, {op.max_length, slices, dim3(32, kTableWarps)}, context, op);
    }
  });
  sums.add_to(context, op.norm.gain.grad.as<float>(), op.norm.bias.grad.as<float>());
  for (int32_t type = 0; type < op.type_table.grad.rows; ++type) {
    add_column_sums(grad, grad.cols, op.type_table.grad.row<float>(type), {op.types.as<int32_t>(), type}, context);
  }
}

}  // namespace bert::cuda
