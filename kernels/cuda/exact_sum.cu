// The fixed-point sums of reproducible runs, on a GPU. Four values have 32 bytes of sums, which is a whole sector of
// memory. So neighbouring lanes swap halves, as load_paired() explains, and each access uses whole sectors.
#include "kernels/cuda/memory.cuh"

namespace bert::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kWidth = 4;

BERT_DEVICE int64_t first_of_thread() { return (int64_t{blockIdx.x} * kThreads + threadIdx.x) * kWidth; }
// Where the two sums lie that belong to one half of this thread's swapped values.
BERT_DEVICE int64_t first_of_half(int half) { return first_of_thread() + paired_offset(half) / 2; }

// Gives zeros past the end.
BERT_DEVICE ulonglong2 load_sums(const ExactSum& op, int half) {
  const int64_t at = first_of_half(half);
  return at < op.gradient.size() ? op.sums.as<ulonglong2>()[at / 2] : make_ulonglong2(0, 0);
}

// Adds the gradient to the sums, and clears it. Grid: a block for every 1024 values. Block: 256 threads. A thread owns
// 4 values.
__global__ void add_to_exact_sums(ExactSum op) {
  const int64_t first = first_of_thread();
  const int64_t count = op.gradient.size();
  const ulonglong2 stored[2] = {load_sums(op, 0), load_sums(op, 1)};
  const Floats<kWidth> terms = swap_halves(load<kWidth>(op.gradient.as<float>() + first, count - first));
  bool all_fit = true;
  unrolled<2>([&](int half) {
    uint64_t even = stored[half].x;
    uint64_t odd = stored[half].y;
    all_fit &= op.add(terms[2 * half], even);
    all_fit &= op.add(terms[2 * half + 1], odd);
    if (first_of_half(half) < count) op.sums.as<ulonglong2>()[first_of_half(half) / 2] = make_ulonglong2(even, odd);
  });
  store(op.gradient.as<float>() + first, Floats<kWidth>(), count - first);
  if (!all_fit) op.sums.as<uint64_t>()[count] = 1;
}

// Writes the sums to the gradient. Grid: a block for every 1024 values. Block: 256 threads. A thread owns 4 values.
__global__ void round_exact_sums(ExactSum op) {
  const int64_t first = first_of_thread();
  const int64_t count = op.gradient.size();
  const bool all_fit = op.sums.as<uint64_t>()[count] == 0;
  Floats<kWidth> values;
  unrolled<2>([&](int half) {
    const ulonglong2 sums = load_sums(op, half);
    values[2 * half] = all_fit ? op.value_of(sums.x) : NAN;
    values[2 * half + 1] = all_fit ? op.value_of(sums.y) : NAN;
  });
  store(op.gradient.as<float>() + first, swap_halves(values), count - first);
}

Grid grid_for(const ExactSum& op) { return {ceil_div(op.gradient.size(), kWidth * kThreads), kThreads}; }

}  // namespace

void add_exactly(const ExactSum& op, const Context& context) { launch(add_to_exact_sums, grid_for(op), context, op); }
void round_sums(const ExactSum& op, const Context& context) { launch(round_exact_sums, grid_for(op), context, op); }

}  // namespace bert::cuda
