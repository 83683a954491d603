// Translates between an Attention op and cuDNN's graph on the GPU, so that the host never waits for the offsets.
#include "kernels/cuda/cudnn_staging.h"

#include "kernels/cuda/common.cuh"

namespace bert::cuda {
namespace {

constexpr int kThreads = 128;

BERT_DEVICE int32_t first_row(const Attention& op, int64_t sequence) {
  return op.offsets.as<int32_t>()[sequence < op.offsets.rows ? sequence : op.offsets.rows - 1];
}

// Grid: enough blocks for a thread to each of the graph's sequences, and one more for the end. Block: 128 threads. A
// thread owns one sequence's length and starts. The first also writes dropout's seed.
__global__ void write_cudnn_tables(Attention op, CudnnStaging staging) {
  const int64_t sequence = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (sequence > staging.lengths.rows) return;
  const int32_t first = first_row(op, sequence);
  staging.qkv_starts.as<int64_t>()[sequence] = first * op.qkv.value.cols;
  staging.output_starts.as<int64_t>()[sequence] = first * op.output.value.cols;
  if (sequence < staging.lengths.rows) staging.lengths.as<int32_t>()[sequence] = first_row(op, sequence + 1) - first;
  if (sequence > 0) return;
  // No two micro-batches share a first sequence, and no two layers a site.
  *staging.seed.as<uint64_t>() = op.dropout.head_stream(*op.sequence_keys.as<uint64_t>(), 0);
  *staging.counter.as<uint64_t>() = 0;
}

// Copies the log-sum-exp between our packed layout and cuDNN's padded one. Grid: sequences along x, and heads along y.
// Block: 128 threads. A thread owns every 128th query.
template <bool kPads>
__global__ void move_cudnn_statistics(Attention op, Tensor statistics) {
  const int32_t first = first_row(op, blockIdx.x);
  const int32_t length = first_row(op, blockIdx.x + 1) - first;
  float* packed = op.log_sum_exp.row<float>(blockIdx.y) + first;
  float* padded = statistics.row<float>(int64_t{blockIdx.x} * op.heads + blockIdx.y);
  for (int query = threadIdx.x; query < (kPads ? statistics.cols : length); query += kThreads) {
    if constexpr (kPads) {
      padded[query] = query < length ? packed[query] : 0;
    } else {
      packed[query] = padded[query];
    }
  }
}

}  // namespace

void describe_batch(const Attention& op, const CudnnStaging& staging, const Context& context) {
  launch(write_cudnn_tables, {ceil_div(staging.qkv_starts.rows, kThreads), kThreads}, context, op, staging);
}

void pack_statistics(const Attention& op, const CudnnStaging& staging, const Context& context) {
  launch(move_cudnn_statistics<false>, {op.offsets.rows - 1, op.heads, kThreads}, context, op, staging.statistics);
}

void pad_statistics(const Attention& op, const CudnnStaging& staging, const Context& context) {
  launch(move_cudnn_statistics<true>, {staging.lengths.rows, op.heads, kThreads}, context, op, staging.statistics);
}

}  // namespace bert::cuda
