// The kernels that fill and compare tensors for the tuner's trials.
#include <algorithm>

#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/trials.h"

namespace bert::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int64_t kMostBlocks = 1024;

Grid grid_over(const Tensor& tensor) {
  return {std::min(kMostBlocks, ceil_div(tensor.size(), 4 * kThreads * kGroup)), kThreads};
}

template <class Body>
BERT_DEVICE void for_each_group(int64_t size, const Body& body) {
  for (int64_t at = (int64_t{blockIdx.x} * kThreads + threadIdx.x) * kGroup; at < size;
       at += int64_t{gridDim.x} * kThreads * kGroup) {
    body(at, size - at);
  }
}

// Grid: up to 1024 blocks, which stride over the tensor. Block: 256 threads. A thread owns 8 values in each stride.
template <class T>
__global__ void draw_values(Tensor tensor, uint64_t key, float limit) {
  for_each_group(tensor.size(), [&](int64_t at, int64_t available) {
    Floats<> values;
    unrolled<kGroup>([&](int i) {
      const uint64_t bits = child_key(key, at + i / 4);
      values[i] = static_cast<float>(static_cast<int16_t>(bits >> 16 * (i % 4))) * (limit / 32768);
    });
    store(tensor.as<T>() + at, values, available);
  });
}

// Grid, block and a thread's values: as in draw_values(). Each block writes one Comparison, and the host adds them up.
template <class T>
__global__ void compare_values(Tensor got, Tensor wanted, float scale, Comparison* results) {
  Comparison mine{};
  for_each_group(got.size(), [&](int64_t at, int64_t available) {
    const Fetched<T> got_words = fetch(got.as<T>() + at, available);
    const Fetched<T> wanted_words = fetch(wanted.as<T>() + at, available);
    unrolled<Fetched<T>::kWords>([&](int i) { mine.unequal_words += got_words.words[i] != wanted_words.words[i]; });
    const Floats<> x = got_words.widen();
    const Floats<> y = wanted_words.widen();
    Floats<2> squares;  // a NaN shows here, since fmaxf drops it
    unrolled<kGroup>([&](int i) {
      const float difference = x[i] * scale - y[i];
      squares[0] += difference * difference;
      squares[1] += y[i] * y[i];
      mine.largest_difference = fmaxf(mine.largest_difference, fabsf(difference));
      mine.largest_wanted = fmaxf(mine.largest_wanted, fabsf(y[i]));
    });
    mine.squared_difference += squares[0];
    mine.squared_wanted += squares[1];
  });
  BlockReducer<double> sum;
  BlockReducer<float> top;
  const Comparison all{sum(mine.squared_difference, Sum()), sum(mine.squared_wanted, Sum()),
                       top(mine.largest_difference, Max()), top(mine.largest_wanted, Max()),
                       static_cast<int64_t>(sum(static_cast<double>(mine.unequal_words), Sum()))};
  if (threadIdx.x == 0) results[blockIdx.x] = all;
}

}  // namespace

void fill_random(const Tensor& tensor, uint64_t key, float deviation, const Context& context) {
  constexpr float kLimitPerDeviation = 1.7320508F;
  dispatch(tensor.dtype, [&](auto tag) {
    launch(draw_values<typename decltype(tag)::type>, grid_over(tensor), context, tensor, key,
           kLimitPerDeviation * deviation);
  });
}

Tensor compare(const Tensor& got, const Tensor& wanted, float scale, const Context& context) {
  const Grid grid = grid_over(got);
  Tensor results{nullptr, DType::u8, grid.blocks.x, sizeof(Comparison)};
  results.data = context.take(results.bytes());
  dispatch(got.dtype, [&](auto tag) {
    launch(compare_values<typename decltype(tag)::type>, grid, context, got, wanted, scale, results.as<Comparison>());
  });
  return results;
}

}  // namespace bert::cuda
