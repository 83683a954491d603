// The three lookups, LayerNorm and dropout, fused. In backward each table row is summed by one block.
#include "kernels/cuda/layer_norm.cuh"

namespace bert::cuda {
namespace {

// A table row's block: a warp spans 256 channels, and the warps take turns at the rows to be summed.
constexpr int kTableWarps = 4;
constexpr int kTableColumns = 32 * kGroup;

template <class T>
__global__ __launch_bounds__(kMaxRowThreads) void embed(Embed op) {
  const int column = row_column();
  RowNorm<T> norm(op.norm);
  const Floats<> bias = load_group<float>(op.norm.bias.master, 0, column);
  for (int64_t row = blockIdx.x; row < op.tokens.rows; row += gridDim.x) {
    Floats<> x;
    if (const int32_t token = op.tokens.as<int32_t>()[row]; token >= 0) {
      x = load_group<float>(op.word_table.master, token, column);
      x += load_group<float>(op.type_table.master, op.types.as<int32_t>()[row], column);
      x += load_group<float>(op.position_table.master, op.positions.as<int32_t>()[row], column);
      x = norm.forward(row, x, bias);
      drop_channels(op.dropout, op.row_keys, row, x);
    }
    store_group<T>(op.output.value, row, column, x);
  }
}

// Leaves the gradient of the lookups' sum in output.grad.
template <class T>
__global__ __launch_bounds__(kMaxRowThreads) void embed_backward(Embed op, ColumnSums sums) {
  RowNorm<T> norm(op.norm);
  for (int64_t row = blockIdx.x; row < op.rows_by_token.rows; row += gridDim.x) {
    Floats<> grad = load_group<T>(op.output.grad, row, row_column());
    drop_channels(op.dropout, op.row_keys, row, grad);
    store_group<T>(op.output.grad, row, row_column(), norm.backward(row, grad));
  }
  norm.write_sums(sums);
}

BERT_DEVICE int table_column() { return static_cast<int>(blockIdx.y * kTableColumns + threadIdx.x * kGroup); }

// Adds up the warps' sums, in order, into one row of a table's gradient.
BERT_DEVICE void add_to_table(const Parameter& table, int64_t table_row, const Floats<>& sum) {
  __shared__ float by_warp[kTableWarps][kGroup][32];
  unrolled<kGroup>([&](int i) { by_warp[threadIdx.y][i][threadIdx.x] = sum[i]; });
  __syncthreads();
  if (threadIdx.y != 0) return;
  Floats<> total = load_group<float>(table.grad, table_row, table_column());
  unrolled<kTableWarps * kGroup>([&](int i) { total[i % kGroup] += by_warp[i / kGroup][i % kGroup][threadIdx.x]; });
  store_group<float>(table.grad, table_row, table_column(), total);
}

// There is a block for each entry of rows_by_token, and the one at the start of a token's run sums the run.
template <class T>
__global__ void add_to_word_table(Embed op) {
  const int32_t* rows = op.rows_by_token.as<int32_t>();
  const int32_t* tokens = op.tokens.as<int32_t>();
  const int32_t token = tokens[rows[blockIdx.x]];
  if (token == op.padding_token || (blockIdx.x > 0 && tokens[rows[blockIdx.x - 1]] == token)) return;
  Floats<> sum;
  for (int64_t i = blockIdx.x + threadIdx.y; i < op.rows_by_token.rows && tokens[rows[i]] == token; i += kTableWarps) {
    sum += load_group<T>(op.output.grad, rows[i], table_column());
  }
  add_to_table(op.word_table, token, sum);
}

template <class T>
__global__ void add_to_position_table(Embed op) {
  const int32_t* offsets = op.offsets.as<int32_t>();
  Floats<> sum;
  for (int64_t sequence = threadIdx.y; sequence + 1 < op.offsets.rows; sequence += kTableWarps) {
    const int64_t row = int64_t{offsets[sequence]} + blockIdx.x;
    if (row < offsets[sequence + 1]) sum += load_group<T>(op.output.grad, row, table_column());
  }
  add_to_table(op.position_table, blockIdx.x, sum);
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
  const ColumnSums sums(grad.rows, kRowsPerBackwardBlock, grad.cols, 2, context);
  const int64_t slices = ceil_div(grad.cols, kTableColumns);
  dispatch(grad.dtype, [&](auto tag) {
    using T = typename decltype(tag)::type;
    launch(embed_backward<T>, {sums.parts, row_threads(grad.cols)}, context, op, sums);
    launch(add_to_word_table<T>, {grad.rows, slices, dim3(32, kTableWarps)}, context, op);
    launch(add_to_position_table<T>, {op.max_length, slices, dim3(32, kTableWarps)}, context, op);
  });
  sums.add_to(context, op.norm.gain.grad.as<float>(), op.norm.bias.grad.as<float>());
  for (int32_t type = 0; type < op.type_table.grad.rows; ++type) {
    add_column_sums(grad, grad.cols, op.type_table.grad.row<float>(type), {op.types.as<int32_t>(), type}, context);
  }
}

}  // namespace bert::cuda
