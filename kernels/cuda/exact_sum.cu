// The fixed-point sums of reproducible runs. A thread takes two values, which is 16 bytes of sums.
#include "kernels/cuda/common.cuh"

namespace bert::cuda {
namespace {

constexpr int kThreads = 256;

BERT_DEVICE int64_t pair_of_thread() { return int64_t{blockIdx.x} * kThreads + threadIdx.x; }

__global__ void add_to_exact_sums(ExactSum op) {
  const int64_t pair = pair_of_thread();
  if (2 * pair >= op.gradient.size()) return;
  const float2 terms = op.gradient.as<float2>()[pair];
  const ulonglong2 stored = op.sums.as<ulonglong2>()[pair];
  uint64_t first = stored.x;
  uint64_t second = stored.y;
  const bool first_fits = op.add(terms.x, first);
  const bool second_fits = op.add(terms.y, second);
  op.sums.as<ulonglong2>()[pair] = make_ulonglong2(first, second);
  op.gradient.as<float2>()[pair] = make_float2(0, 0);
  if (!first_fits || !second_fits) op.sums.as<uint64_t>()[op.gradient.size()] = 1;
}

__global__ void round_exact_sums(ExactSum op) {
  const int64_t pair = pair_of_thread();
  if (2 * pair >= op.gradient.size()) return;
  const ulonglong2 sums = op.sums.as<ulonglong2>()[pair];
  const bool all_fit = op.sums.as<uint64_t>()[op.gradient.size()] == 0;
  op.gradient.as<float2>()[pair] =
      all_fit ? make_float2(op.value_of(sums.x), op.value_of(sums.y)) : make_float2(NAN, NAN);
}

Grid grid_for(const ExactSum& op) { return {ceil_div(op.gradient.size(), 2 * kThreads), kThreads}; }

}  // namespace

void add_exactly(const ExactSum& op, const Context& context) { launch(add_to_exact_sums, grid_for(op), context, op); }
void round_sums(const ExactSum& op, const Context& context) { launch(round_exact_sums, grid_for(op), context, op); }

}  // namespace bert::cuda
