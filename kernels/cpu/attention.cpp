// Attention on the CPU. A task is one head of one sequence, and a thread does a whole task in its own slice of the
// working space. Sequences differ in length, so the threads take new tasks as they become free.
//
// Scores exist for only one strip of queries at a time, which stays in cache. Backward finds them again from the saved
// log-sum-exp.
#include <omp.h>

#include <algorithm>
#include <cmath>

#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/dropout-inl.h"
#include "kernels/cpu/tile_product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

constexpr int64_t kStrip = 48;  // a multiple of the product's 6 rows and of dropout's blocks of 16

// One thread's working space for L tokens and head size D. Rows are padded with zeros to multiples of 16.
struct Tiles {
  Tiles(void* memory, int64_t length, int64_t head_size)
      : keys(round_up(length, 16)), channels(round_up(head_size, 16)) {
    const auto take = [&](int64_t rows, int64_t row_step) {
      const Tile tile{reinterpret_cast<float*>(reinterpret_cast<uintptr_t>(memory) + bytes), row_step};
      bytes += rows * row_step * int64_t{sizeof(float)};
      return tile;
    };
    const int64_t long_step = keys | 16;  // an odd number of cache lines, or a column would crowd into few cache sets
    for (Tile* tile : {&k, &v, &k_grad, &v_grad}) *tile = take(length, channels);
    for (Tile* tile : {&k_transposed, &v_transposed}) *tile = take(head_size, long_step);
    for (Tile* tile : {&q, &output_grad, &result}) *tile = take(kStrip, channels);
    for (Tile* tile : {&weights, &weights_grad}) *tile = take(kStrip, long_step);
    draws = reinterpret_cast<uint16_t*>(take(kStrip / 2, keys).data);
  }

  int64_t keys;      // L, padded
  int64_t channels;  // D, padded
  int64_t bytes = 0;
  Tile k{}, v{}, k_grad{}, v_grad{};    // [L, D]
  Tile k_transposed{}, v_transposed{};  // [D, L]
  Tile q{}, output_grad{}, result{};    // [strip, D]
  Tile weights{}, weights_grad{};       // [strip, L]
  uint16_t* draws = nullptr;            // [strip, L]
};

// Where one sequence's head lies in the op's tensors.
struct Head {
  Head(const Attention& op, int64_t task)
      : index(task % op.heads),
        size(op.output.value.cols / op.heads),
        first_row(op.offsets.as<int32_t>()[task / op.heads]),
        length(op.offsets.as<int32_t>()[task / op.heads + 1] - first_row),
        scale(1 / std::sqrt(static_cast<float>(size))),
        stream(op.dropout.head_stream(op.sequence_keys.as<uint64_t>()[task / op.heads], index)),
        log_sum_exp(op.log_sum_exp.row<float>(index) + first_row),
        hidden(op.output.value.cols) {}

  // `part` picks Q, K or V.
  Tile in(const Tensor& tensor, int part = 0) const {
    return {tensor.row<float>(first_row) + part * hidden + index * size, tensor.cols};
  }

  int64_t index, size, first_row, length;
  float scale;
  uint64_t stream;
  float* log_sum_exp;
  int64_t hidden;
};

// A head is made of short pieces of long rows, a pattern that the processor does not fetch ahead. So while a thread
// works on one token, it asks for that token's pieces of the head that it will probably take next.
HWY_INLINE void prefetch_next_head(const Head& head, const Tensor& tensor, int64_t token) {
  if ((head.index + 1) * head.size == head.hidden) return;
  for (int part = 0; part * head.hidden < tensor.cols; ++part) {
    const float* piece = head.in(tensor, part).row(token) + head.size;
    for (int64_t i = 0; i < head.size; i += 16) __builtin_prefetch(piece + i, 0, /*second-level cache*/ 2);
  }
}

HWY_INLINE void copy_out(Tile from, Tile to, int64_t rows, int64_t columns, float factor = 1) {
  for (int64_t row = 0; row < rows; ++row) scale_row(from.row(row), factor, to.row(row), columns);
}

HWY_INLINE void copy_in(Tile from, Tile to, int64_t rows, int64_t columns, float factor = 1) {
  copy_out(from, to, rows, columns, factor);
  if (columns == to.row_step) return;
  for (int64_t row = 0; row < rows; ++row) std::fill(to.row(row) + columns, to.row(row + 1), 0.0F);
}

HWY_INLINE void transpose(Tile from, Tile to, int64_t rows, int64_t columns) {
  for (int64_t first = 0; first < rows; first += 16) {
    const int64_t count = std::min<int64_t>(16, rows - first);
    for (int64_t column = 0; column < columns; ++column) {
      float* line = to.row(column) + first;
      for (int64_t i = 0; i < 16; ++i) line[i] = i < count ? from.row(first + i)[column] : 0.0F;
    }
  }
}

HWY_INLINE void load_keys_and_values(const Attention& op, const Head& head, const Tiles& tiles) {
  copy_in(head.in(op.qkv.value, 1), tiles.k, head.length, head.size);
  copy_in(head.in(op.qkv.value, 2), tiles.v, head.length, head.size);
  transpose(tiles.k, tiles.k_transposed, head.length, head.size);
}

// Fills tiles.q (scaled), the scores in tiles.weights, and tiles.draws.
HWY_INLINE void score_strip(const Attention& op, const Head& head, const Tiles& tiles, int64_t first, int64_t rows) {
  copy_in(head.in(op.qkv.value).from(first), tiles.q, rows, head.size, head.scale);
  multiply(tiles.q, tiles.k_transposed, tiles.weights, rows, tiles.keys, head.size, Write::overwrite);
  // Padding becomes a weight of exactly 0, so the row loops can run on whole vectors.
  for (int64_t row = 0; row < rows; ++row) {
    std::fill(tiles.weights.row(row) + head.length, tiles.weights.row(row) + tiles.keys, -INFINITY);
  }
  if (op.dropout.active()) draw_attention(head.stream, first, rows, head.length, tiles.draws, tiles.keys);
}

void attend(const Attention& op, int64_t task, void* memory) {
  const Head head(op, task);
  const Tiles tiles(memory, head.length, head.size);
  load_keys_and_values(op, head, tiles);
  for (int64_t first = 0; first < head.length; first += kStrip) {
    const int64_t rows = std::min(kStrip, head.length - first);
    score_strip(op, head, tiles, first, rows);
    float sums[kStrip];
    for (int64_t row = 0; row < rows; ++row) {
      for (const Tensor& tensor : {op.qkv.value, op.output.value}) prefetch_next_head(head, tensor, first + row);
      float* weights = tiles.weights.row(row);
      const float top = max_of(weights, tiles.keys);
      sums[row] = exponentiate(weights, top, tiles.keys);
      head.log_sum_exp[first + row] = top + std::log(sums[row]);
      if (op.dropout.active()) drop(op.dropout, tiles.draws + row * tiles.keys, weights, weights, tiles.keys);
    }
    multiply(tiles.weights, tiles.v, tiles.result, rows, tiles.channels, head.length, Write::overwrite);
    for (int64_t row = 0; row < rows; ++row) {
      scale_row(tiles.result.row(row), 1 / sums[row], head.in(op.output.value).row(first + row), head.size);
    }
  }
}

// Turns one query's scores into its weights after dropout, and their gradient into the scores' gradient.
HWY_INLINE void softmax_backward(const Attention& op, const Tiles& tiles, int64_t row, float log_sum_exp) {
  float* weights = tiles.weights.row(row);
  float* grad = tiles.weights_grad.row(row);
  const uint16_t* draws = tiles.draws + row * tiles.keys;
  exponentiate(weights, log_sum_exp, tiles.keys);
  if (op.dropout.active()) drop(op.dropout, draws, grad, grad, tiles.keys);
  const float mean = sum_vectors(tiles.keys, [&](auto d, int64_t i) HWY_ATTR {
    return hn::Mul(hn::LoadU(d, weights + i), hn::LoadU(d, grad + i));
  });
  for_each_vector(tiles.keys, [&](auto d, int64_t i) HWY_ATTR {
    hn::StoreU(hn::Mul(hn::LoadU(d, weights + i), hn::Sub(hn::LoadU(d, grad + i), hn::Set(d, mean))), d, grad + i);
  });
  if (op.dropout.active()) drop(op.dropout, draws, weights, weights, tiles.keys);
}

void attend_backward(const Attention& op, int64_t task, void* memory) {
  const Head head(op, task);
  const Tiles tiles(memory, head.length, head.size);
  load_keys_and_values(op, head, tiles);
  transpose(tiles.v, tiles.v_transposed, head.length, head.size);
  for (int64_t first = 0; first < head.length; first += kStrip) {
    const int64_t rows = std::min(kStrip, head.length - first);
    score_strip(op, head, tiles, first, rows);
    copy_in(head.in(op.output.grad).from(first), tiles.output_grad, rows, head.size);
    multiply(tiles.output_grad, tiles.v_transposed, tiles.weights_grad, rows, tiles.keys, head.size, Write::overwrite);
    for (int64_t row = 0; row < rows; ++row) {
      for (const Tensor& tensor : {op.qkv.value, op.qkv.grad, op.output.grad})
        prefetch_next_head(head, tensor, first + row);
      softmax_backward(op, tiles, row, head.log_sum_exp[first + row]);
    }
    const Write write = first == 0 ? Write::overwrite : Write::accumulate;
    multiply(tiles.weights.transposed(), tiles.output_grad, tiles.v_grad, head.length, tiles.channels, rows, write);
    multiply(tiles.weights_grad.transposed(), tiles.q, tiles.k_grad, head.length, tiles.channels, rows, write);
    multiply(tiles.weights_grad, tiles.k, tiles.result, rows, tiles.channels, head.length, Write::overwrite);
    copy_out(tiles.result, head.in(op.qkv.grad).from(first), rows, head.size, head.scale);
  }
  copy_out(tiles.k_grad, head.in(op.qkv.grad, 1), head.length, head.size);
  copy_out(tiles.v_grad, head.in(op.qkv.grad, 2), head.length, head.size);
}

int64_t tile_bytes(int64_t length, int64_t head_size) { return Tiles(nullptr, length, head_size).bytes; }

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bert::cpu {

HWY_EXPORT(attend);
HWY_EXPORT(attend_backward);

namespace {

// Runs `kernel` on every sequence and head, then zeroes the filler rows of what it wrote.
template <class Kernel>
void for_each_head(const Attention& op, const Context& context, const Tensor& written, const Kernel& kernel) {
  const int64_t sequences = op.offsets.rows - 1;
  const int64_t bytes = attention_scratch_bytes(op.max_length, op.output.value.cols / op.heads, context);
  char* memory = static_cast<char*>(context.take(bytes));
  const int64_t bytes_per_thread = bytes / context.threads;
  // A thread takes a run of neighbouring heads, which share cache lines. The runs are short enough to even out the
  // load.
  const int64_t run = std::clamp<int64_t>(sequences * op.heads / 8 / context.threads, 1, op.heads);
#pragma omp parallel for num_threads(context.threads) schedule(dynamic, run)
  for (int64_t task = 0; task < sequences * op.heads; ++task) {
    kernel(op, task, memory + omp_get_thread_num() * bytes_per_thread);
  }
  zero(written.row_range(op.real_rows, written.rows - op.real_rows), context);
}

}  // namespace

int64_t attention_scratch_bytes(int64_t length, int64_t head_size, const Context& context) {
  return HWY_STATIC_DISPATCH(tile_bytes)(length, head_size) * context.threads;
}

void forward(const Attention& op, const Context& context) {
  for_each_head(op, context, op.output.value, HWY_DYNAMIC_DISPATCH(attend));
}

void backward(const Attention& op, const Context& context) {
  for_each_head(op, context, op.qkv.grad, HWY_DYNAMIC_DISPATCH(attend_backward));
  backward(LinearTail{op.qkv_bias_grad}, op.qkv.grad, context);
}

}  // namespace bert::cpu
#endif
