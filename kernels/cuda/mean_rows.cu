// MeanRows on a GPU. A micro-batch may be only two long sequences, so a block takes few channels and many rows at once.
#include "kernels/cuda/memory.cuh"

namespace bert::cuda {
namespace {

constexpr int kLanes = 8;  // along a row: 128 bytes at 16 bits
constexpr int kColumns = kLanes * kGroup;
constexpr int kRowsAtOnce = 32;

// The rows of this block's sequence. Past the last sequence, they run from the first filler to `filler_end`.
struct SequenceRows {
  BERT_DEVICE SequenceRows(const Tensor& offsets, int64_t filler_end) {
    const int64_t sequences = offsets.rows - 1;
    is_real = blockIdx.x < sequences;
    first = offsets.as<int32_t>()[is_real ? blockIdx.x : sequences];
    end = is_real ? offsets.as<int32_t>()[blockIdx.x + 1] : static_cast<int>(filler_end);
  }
  BERT_DEVICE float share() const { return end > first ? 1.0F / static_cast<float>(end - first) : 0.0F; }

  bool is_real;
  int first, end;
};

BERT_DEVICE int own_column() { return static_cast<int>(blockIdx.y * kColumns + threadIdx.x * kGroup); }

// Grid: the output's rows along x, and every 64 channels along y. Block: 8 by 32 threads. A thread owns 8 channels of
// every 32nd row of the sequence. The first row of threads then adds the 32 sums in order.
template <class T>
__global__ void mean_rows(MeanRows op) {
  __shared__ float by_thread[kGroup][kRowsAtOnce][kLanes];
  const SequenceRows rows(op.offsets, 0);
  const auto fetch_row = [&](int row) { return fetch_group<T>(op.input.value, row, own_column()); };
  Floats<> sum;
  for_each_fetched<kFetchesAhead<T, 1>>(rows.first + threadIdx.y, rows.end, kRowsAtOnce, fetch_row,
                                        [&](int, const Fetched<T>& fetched) { sum += fetched.widen(); });
  unrolled<kGroup>([&](int i) { by_thread[i][threadIdx.y][threadIdx.x] = sum[i]; });
  __syncthreads();
  if (threadIdx.y != 0) return;
#pragma unroll 1
  for (int other = 1; other < kRowsAtOnce; ++other) {
    unrolled<kGroup>([&](int i) { sum[i] += by_thread[i][other][threadIdx.x]; });
  }
  unrolled<kGroup>([&](int i) { sum[i] *= rows.share(); });
  store_group<T>(op.output.value, blockIdx.x, own_column(), sum);
}

// Grid: the sequences and then the filler rows along x, and every 64 channels along y. Block: as in forward.
template <class T>
__global__ void mean_rows_backward(MeanRows op) {
  const SequenceRows rows(op.offsets, op.input.grad.rows);
  Floats<> grad = rows.is_real ? load_group<T>(op.output.grad, blockIdx.x, own_column()) : Floats<>();
  unrolled<kGroup>([&](int i) { grad[i] *= rows.share(); });
  for (int row = rows.first + static_cast<int>(threadIdx.y); row < rows.end; row += kRowsAtOnce) {
    store_group<T>(op.input.grad, row, own_column(), grad);
  }
}

Grid by_sequence(int64_t count, const MeanRows& op) {
  return {count, ceil_div(op.input.value.cols, kColumns), dim3(kLanes, kRowsAtOnce)};
}

}  // namespace

void forward(const MeanRows& op, const Context& context) {
  dispatch(op.input.value.dtype, [&](auto tag) {
    launch(mean_rows<typename decltype(tag)::type>, by_sequence(op.output.value.rows, op), context, op);
  });
}

void backward(const MeanRows& op, const Context& context) {
  dispatch(op.input.value.dtype, [&](auto tag) {
    launch(mean_rows_backward<typename decltype(tag)::type>, by_sequence(op.offsets.rows, op), context, op);
  });
}

}  // namespace bert::cuda
