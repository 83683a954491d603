// Attention on the CPU. A task is one head of one sequence, and a thread does a whole task in its own slice of the
// working space. Sequences differ in length, so the threads take new tasks as they become free.
//
// The keys are taken a block at a time, and each block meets the queries that can see it, a strip at a time. So scores
// exist for only one strip and block, and all that is in use stays in cache at any length. Backward finds the scores
// again from the saved log-sum-exp.
#include <omp.h>

#include <algorithm>
#include <cmath>

#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/attention_head-inl.h"
#include "kernels/cpu/dropout-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

constexpr int64_t kStrip = 48;  // a multiple of the product's 6 rows and of dropout's blocks of 16
constexpr int64_t kKeyBlock = 256;
constexpr int64_t kLongestPrefetched = 512;  // a longer head would push this one out of the cache

// One thread's working space for L tokens and head size D. Rows are padded with zeros to multiples of 16.
struct Tiles {
  Tiles(void* memory, int64_t length, int64_t head_size)
      : keys(std::min(kKeyBlock, round_up(length, 16))), channels(round_up(head_size, 16)) {
    const auto take = [&](int64_t rows, int64_t row_step) {
      const Tile tile{reinterpret_cast<float*>(reinterpret_cast<uintptr_t>(memory) + bytes), row_step};
      bytes += rows * row_step * int64_t{sizeof(float)};
      return tile;
    };
    const int64_t long_step = keys | 16;  // an odd number of cache lines, or a column would crowd into few cache sets
    for (Tile* tile : {&k, &v, &k_grad, &v_grad}) *tile = take(keys, channels);
    for (Tile* tile : {&k_transposed, &v_transposed}) *tile = take(head_size, long_step);
    for (Tile* tile : {&weights, &weights_grad}) *tile = take(kStrip, long_step);
    draws = reinterpret_cast<uint16_t*>(take(kStrip / 2, keys).data);
    for (float** numbers : {&top, &total}) *numbers = take(1, round_up(length, 16)).data;
    for (Tile* tile : {&q, &result, &output_grad}) *tile = take(length, channels);
  }

  int64_t keys;      // of a block, padded
  int64_t channels;  // D, padded
  int64_t bytes = 0;
  Tile k{}, v{}, k_grad{}, v_grad{};    // [block, D]
  Tile k_transposed{}, v_transposed{};  // [D, block]
  Tile weights{}, weights_grad{};       // [strip, block]
  uint16_t* draws = nullptr;            // [strip, block]
  float* top = nullptr;                 // [L] each query's highest score so far
  float* total = nullptr;               // [L] the sum of its weights so far; in backward, of each times its gradient
  Tile q{}, result{}, output_grad{};    // [L, D]. The result is the output, or in backward the queries' gradient
};

// The scores that are in hand: a strip of queries, by those keys of a block that any of them sees.
struct Patch {
  Positions queries, keys;
  int64_t first_in_block;  // of the keys; a multiple of 16

  int64_t columns() const { return round_up(keys.count(), 16); }
};

// The positions of the other side that see any of these, or are seen by them. The first is a multiple of 16.
HWY_INLINE Positions within_reach(Positions own, int64_t reach, Positions bounds) {
  return {std::max(bounds.first, own.first - reach) / 16 * 16, std::min(bounds.end, own.end + reach)};
}

template <class Body>
HWY_INLINE void for_each_patch(const Attention& op, const Head& head, Positions block, const Body& body) {
  const Positions seeing = within_reach(block, op.reach, {0, head.length});
  for (int64_t first = seeing.first; first < seeing.end; first += kStrip) {
    const Positions queries{first, std::min(first + kStrip, seeing.end)};
    const Positions keys = within_reach(queries, op.reach, block);
    body(Patch{queries, keys, keys.first - block.first});
  }
}

HWY_INLINE void clear(Tile tile, int64_t rows) { std::fill(tile.row(0), tile.row(rows), 0.0F); }

HWY_INLINE void transpose(Tile from, Tile to, int64_t rows, int64_t columns) {
  for (int64_t first = 0; first < rows; first += 16) {
    const int64_t count = std::min<int64_t>(16, rows - first);
    for (int64_t column = 0; column < columns; ++column) {
      float* line = to.row(column) + first;
      for (int64_t i = 0; i < 16; ++i) line[i] = i < count ? from.row(first + i)[column] : 0.0F;
    }
  }
}

HWY_INLINE void load_keys_and_values(const Attention& op, const Head& head, const Tiles& tiles, Positions block) {
  head.load(op.qkv.value, Part::keys, block, tiles.k);
  head.load(op.qkv.value, Part::values, block, tiles.v);
  transpose(tiles.k, tiles.k_transposed, block.count(), head.size);
}

// Fills the scores in tiles.weights, and tiles.draws.
HWY_INLINE void score(const Attention& op, const Head& head, const Tiles& tiles, const Patch& patch) {
  const auto& [queries, keys, first_in_block] = patch;
  multiply(tiles.q.from(queries.first), tiles.k_transposed.from(0, first_in_block), tiles.weights, queries.count(),
           patch.columns(), head.size, Write::overwrite);
  // Padding and unseen keys get a weight of exactly 0, so the row loops can run on whole vectors.
  for (int64_t query = queries.first; query < queries.end; ++query) {
    float* scores = tiles.weights.row(query - queries.first);
    const auto column_of = [&](int64_t key) {
      return std::clamp<int64_t>(key - patch.keys.first, 0, patch.keys.count());
    };
    std::fill(scores, scores + column_of(query - op.reach), -INFINITY);
    std::fill(scores + column_of(query + op.reach + 1), scores + patch.columns(), -INFINITY);
  }
  if (op.dropout.active()) {
    draw_attention(head.stream, queries.first, queries.count(), keys.first, keys.count(), tiles.draws, tiles.keys);
  }
}

// Each query is in its own block's patches just once.
HWY_INLINE bool prefetches_at(const Head& head, Positions block, int64_t query) {
  return head.length <= kLongestPrefetched && query >= block.first && query < block.end;
}

// Turns one query's scores into weights, and brings its output so far to the same scale.
HWY_INLINE void advance_softmax(const Attention& op, const Tiles& tiles, const Patch& patch, int64_t query) {
  const int64_t row = query - patch.queries.first;
  float* weights = tiles.weights.row(row);
  float& top = tiles.top[query];
  float& total = tiles.total[query];
  if (const float highest = max_of(weights, patch.columns()); highest > top) {
    if (total != 0) {
      const float fade = hn::GetLane(exp_nonpositive(Single(), hn::Set(Single(), top - highest)));
      scale_row(tiles.result.row(query), fade, tiles.result.row(query), tiles.channels);
      total *= fade;
    }
    top = highest;
  }
  total += exponentiate(weights, top, patch.columns());
  if (op.dropout.active()) drop(op.dropout, tiles.draws + row * tiles.keys, weights, weights, patch.columns());
}

void attend(const Attention& op, int64_t task, void* memory) {
  const Head head(op, task);
  const Tiles tiles(memory, head.length, head.size);
  head.load(op.qkv.value, Part::queries, {0, head.length}, tiles.q);
  clear(tiles.result, head.length);
  std::fill_n(tiles.top, head.length, std::numeric_limits<float>::lowest());
  std::fill_n(tiles.total, head.length, 0.0F);
  for (int64_t first = 0; first < head.length; first += kKeyBlock) {
    const Positions block{first, std::min(first + kKeyBlock, head.length)};
    load_keys_and_values(op, head, tiles, block);
    for_each_patch(op, head, block, [&](const Patch& patch) HWY_ATTR {
      score(op, head, tiles, patch);
      for (int64_t query = patch.queries.first; query < patch.queries.end; ++query) {
        if (prefetches_at(head, block, query)) {
          for (const Tensor& tensor : {op.qkv.value, op.output.value}) head.prefetch_next_head(tensor, query);
        }
        advance_softmax(op, tiles, patch, query);
      }
      multiply(tiles.weights, tiles.v.from(patch.first_in_block), tiles.result.from(patch.queries.first),
               patch.queries.count(), tiles.channels, patch.keys.count(), Write::accumulate);
    });
  }
  for (int64_t query = 0; query < head.length; ++query) {
    head.log_sum_exp[query] = tiles.top[query] + std::log(tiles.total[query]);
    scale_row(tiles.result.row(query), 1 / tiles.total[query], tiles.result.row(query), tiles.channels);
  }
  head.store(tiles.result, Part::whole, {0, head.length}, op.output.value);
}

// Turns one query's scores into its weights after dropout, and their gradient into the scores' gradient.
HWY_INLINE void softmax_backward(const Attention& op, const Head& head, const Tiles& tiles, const Patch& patch,
                                 int64_t query) {
  const int64_t row = query - patch.queries.first;
  float* weights = tiles.weights.row(row);
  float* grad = tiles.weights_grad.row(row);
  const uint16_t* draws = tiles.draws + row * tiles.keys;
  const float log_sum_exp = head.log_sum_exp[query];
  const float mean = tiles.total[query];
  if (op.dropout.active()) drop(op.dropout, draws, grad, grad, patch.columns());
  for_each_vector(patch.columns(), [=](auto d, int64_t i) HWY_ATTR {
    const auto weight = exp_nonpositive(d, hn::Sub(hn::LoadU(d, weights + i), hn::Set(d, log_sum_exp)));
    hn::StoreU(weight, d, weights + i);
    hn::StoreU(hn::Mul(weight, hn::Sub(hn::LoadU(d, grad + i), hn::Set(d, mean))), d, grad + i);
  });
  if (op.dropout.active()) drop(op.dropout, draws, weights, weights, patch.columns());
}

// The sum of a query's weights, each times its gradient, is also its output times that output's gradient.
HWY_INLINE void find_mean_gradients(const Attention& op, const Head& head, const Tiles& tiles) {
  head.load(op.output.value, Part::whole, {0, head.length}, tiles.result);
  for (int64_t query = 0; query < head.length; ++query) {
    tiles.total[query] = sum_vectors(tiles.channels, [&](auto d, int64_t i) HWY_ATTR {
      return hn::Mul(hn::LoadU(d, tiles.result.row(query) + i), hn::LoadU(d, tiles.output_grad.row(query) + i));
    });
  }
}

void attend_backward(const Attention& op, int64_t task, void* memory) {
  const Head head(op, task);
  const Tiles tiles(memory, head.length, head.size);
  head.load(op.qkv.value, Part::queries, {0, head.length}, tiles.q);
  head.load(op.output.grad, Part::whole, {0, head.length}, tiles.output_grad);
  find_mean_gradients(op, head, tiles);
  clear(tiles.result, head.length);
  for (int64_t first = 0; first < head.length; first += kKeyBlock) {
    const Positions block{first, std::min(first + kKeyBlock, head.length)};
    load_keys_and_values(op, head, tiles, block);
    transpose(tiles.v, tiles.v_transposed, block.count(), head.size);
    for (const Tile& grad : {tiles.k_grad, tiles.v_grad}) clear(grad, block.count());
    for_each_patch(op, head, block, [&](const Patch& patch) HWY_ATTR {
      const int64_t queries = patch.queries.count();
      const int64_t keys = patch.keys.count();
      const int64_t at = patch.first_in_block;
      const Tile output_grad = tiles.output_grad.from(patch.queries.first);
      score(op, head, tiles, patch);
      multiply(output_grad, tiles.v_transposed.from(0, at), tiles.weights_grad, queries, patch.columns(), head.size,
               Write::overwrite);
      for (int64_t query = patch.queries.first; query < patch.queries.end; ++query) {
        if (prefetches_at(head, block, query)) {
          for (const Tensor& tensor : {op.qkv.value, op.qkv.grad, op.output.value, op.output.grad})
            head.prefetch_next_head(tensor, query);
        }
        softmax_backward(op, head, tiles, patch, query);
      }
      multiply(tiles.weights.transposed(), output_grad, tiles.v_grad.from(at), keys, tiles.channels, queries,
               Write::accumulate);
      multiply(tiles.weights_grad.transposed(), tiles.q.from(patch.queries.first), tiles.k_grad.from(at), keys,
               tiles.channels, queries, Write::accumulate);
      multiply(tiles.weights_grad, tiles.k.from(at), tiles.result.from(patch.queries.first), queries, tiles.channels,
               keys, Write::accumulate);
    });
    head.store(tiles.k_grad, Part::keys, block, op.qkv.grad);
    head.store(tiles.v_grad, Part::values, block, op.qkv.grad);
  }
  head.store(tiles.result, Part::queries, {0, head.length}, op.qkv.grad);
}

int64_t tile_bytes(int64_t length, int64_t head_size) { return Tiles(nullptr, length, head_size).bytes; }

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bert::cpu {

HWY_EXPORT(attend);
HWY_EXPORT(attend_backward);

namespace {

// A thread takes a run of neighbouring heads, which share cache lines. Even the longest sequence's runs are short
// enough to even out the load.
int64_t heads_in_a_run(const Attention& op, const Context& context) {
  const auto work = [&](int64_t length) { return length * std::min(length, 2 * int64_t{op.reach} + 1); };
  const int32_t* offsets = op.offsets.as<int32_t>();
  int64_t total = 0;
  for (int64_t sequence = 0; sequence + 1 < op.offsets.rows; ++sequence) {
    total += work(offsets[sequence + 1] - offsets[sequence]);
  }
  const int64_t longest = std::max<int64_t>(work(op.max_length), 1);
  return std::clamp<int64_t>(total * op.heads / longest / 8 / context.threads, 1, op.heads);
}

// Runs `kernel` on every sequence and head, then zeroes the filler rows of what it wrote.
template <class Kernel>
void for_each_head(const Attention& op, const Context& context, const Tensor& written, const Kernel& kernel) {
  const int64_t sequences = op.offsets.rows - 1;
  const int64_t bytes = attention_scratch_bytes(op.max_length, op.output.value.cols / op.heads, context);
  char* memory = static_cast<char*>(context.take(bytes));
  const int64_t bytes_per_thread = bytes / context.threads;
  const int64_t run = heads_in_a_run(op, context);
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
