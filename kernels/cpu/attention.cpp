// Attention on the CPU. A task is one head of one sequence, and a thread does a whole task in its own room. Only where
// a few long sequences would leave threads idle is a head cut into stretches of positions.
//
// The keys are taken a block at a time, and each block meets the queries that can see it, a strip at a time. So scores
// exist for only one strip and block, and all that is in use stays in cache at any length. Backward finds the scores
// again from the saved log-sum-exp. The tiles are fp32. In bf16, each product rounds its factors as it packs them.
#include <algorithm>
#include <cmath>

#include "kernels/cpu/packed_tiles.h"
#include "kernels/cpu/product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/attention_head-inl.h"
#include "kernels/cpu/dropout-inl.h"
#include "kernels/cpu/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

// Strips are multiples of dropout's blocks of 16, and of the rows that a product takes at once.
constexpr int64_t kStripInFp32 = 48;
constexpr int64_t kStripInBf16 = 128;
constexpr int64_t kLongestPrefetched = 512;  // a longer head would push this one out of the cache

// One thread's working space for L tokens and head size D. Rows are padded with zeros to multiples of 16.
struct Tiles {
  Tiles(void* memory, int64_t length, int64_t head_size, int64_t strip)
      : strip(strip), keys(std::min(kKeyBlock, round_up(length, 16))), channels(round_up(head_size, 16)) {
    const auto take = [&](int64_t rows, int64_t row_step) {
      const Tile tile{reinterpret_cast<float*>(reinterpret_cast<uintptr_t>(memory) + bytes), row_step};
      bytes += rows * row_step * int64_t{sizeof(float)};
      return tile;
    };
    const int64_t long_step = keys | 16;  // an odd number of cache lines, or a column would crowd into few cache sets
    for (Tile* tile : {&k, &v, &k_grad, &v_grad}) *tile = take(keys, channels);
    for (Tile* tile : {&k_transposed, &v_transposed}) *tile = take(head_size, long_step);
    for (Tile* tile : {&weights, &weights_grad}) *tile = take(strip, long_step);
    draws = reinterpret_cast<uint16_t*>(take(strip / 2, keys).data);
    for (float** numbers : {&top, &total}) *numbers = take(1, round_up(length, 16)).data;
    for (Tile* tile : {&q, &result, &output_grad}) *tile = take(length, channels);
  }

  int64_t strip;     // queries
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

// `queries` are those that the task serves.
template <class Body>
HWY_INLINE void for_each_patch(const Attention& op, const Tiles& tiles, Positions block, Positions queries,
                               const Body& body) {
  const Positions seeing = within_reach(block, op.reach, queries);
  for (int64_t first = seeing.first; first < seeing.end; first += tiles.strip) {
    const Positions strip{first, std::min(first + tiles.strip, seeing.end)};
    const Positions keys = within_reach(strip, op.reach, block);
    body(Patch{strip, keys, keys.first - block.first});
  }
}

// The blocks of keys that any of these queries sees.
template <class Body>
HWY_INLINE void for_each_block(const Attention& op, const Head& head, Positions queries, const Body& body) {
  const int64_t end = std::min(head.length, queries.end + op.reach);
  for (int64_t first = std::max<int64_t>(0, queries.first - op.reach) / kKeyBlock * kKeyBlock; first < end;
       first += kKeyBlock) {
    body(Positions{first, std::min(first + kKeyBlock, head.length)});
  }
}

// A smaller head would fill bf16's tiles mostly with padding.
HWY_INLINE DType precision_of(const Attention& op) {
  return op.output.value.cols / op.heads < PackedTiles::kDepthMultiple ? DType::f32 : op.qkv.value.dtype;
}

// A narrow window would be lost in a tall strip.
HWY_INLINE int64_t strip_of(const Attention& op) {
  if (precision_of(op) == DType::f32) return kStripInFp32;
  return op.has_window() ? kStripInBf16 / 2 : kStripInBf16;
}

HWY_INLINE Tiles take_tiles(const Attention& op, const Head& head, Room& room) {
  const int64_t bytes = Tiles(nullptr, head.length, head.size, strip_of(op)).bytes;
  return {room.take<char>(bytes), head.length, head.size, strip_of(op)};
}

// Products of tiles, in fp32 or bf16.
struct TileProducts {
  DType precision;
  Room room;

  HWY_INLINE void operator()(Tile a, Tile b, Tile c, int64_t rows, int64_t columns, int64_t depth, Write write) const {
    if (precision == DType::f32) return multiply(a, b, c, rows, columns, depth, write);
    const auto matrix = [](Tile tile) {
      return Matrix{tile.data, DType::f32, std::max(tile.row_step, tile.column_step), tile.column_step > 1};
    };
    const Product product{precision, matrix(a), matrix(b), matrix(c), rows, columns, depth, write};
    for (int64_t column = 0; column < columns; column += kKeyBlock) {
      bf16::multiply_part(product, {0, rows, column, std::min(kKeyBlock, columns - column)}, room);
    }
  }
};

HWY_INLINE void clear(Tile tile, int64_t rows) { std::fill(tile.row(0), tile.row(rows), 0.0F); }

HWY_INLINE void transpose(Tile from, Tile to, int64_t rows, int64_t columns) {
  transpose(from.data, from.row_step, rows, columns, to.data, to.row_step, round_up(rows, 16));
}

HWY_INLINE void load_keys_and_values(const Attention& op, const Head& head, const Tiles& tiles, Positions block) {
  head.read(op.qkv.value, Third::keys, block, tiles.k);
  head.read(op.qkv.value, Third::values, block, tiles.v);
  transpose(tiles.k, tiles.k_transposed, block.count(), head.size);
}

// Fills the scores in tiles.weights, and tiles.draws.
HWY_INLINE void score(const Attention& op, const Head& head, const Tiles& tiles, const Patch& patch,
                      const TileProducts& multiply) {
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

// `own` starts at a multiple of kKeyBlock.
void attend(const Attention& op, int64_t task, Positions own, Room room) {
  const Head head(op, task);
  const Tiles tiles = take_tiles(op, head, room);
  const TileProducts multiply{precision_of(op), room};
  head.read(op.qkv.value, Third::queries, own, tiles.q.from(own.first));
  clear(tiles.result.from(own.first), own.count());
  std::fill_n(tiles.top + own.first, own.count(), std::numeric_limits<float>::lowest());
  std::fill_n(tiles.total + own.first, own.count(), 0.0F);
  for_each_block(op, head, own, [&](Positions block) HWY_ATTR {
    load_keys_and_values(op, head, tiles, block);
    for_each_patch(op, tiles, block, own, [&](const Patch& patch) HWY_ATTR {
      score(op, head, tiles, patch, multiply);
      for (int64_t query = patch.queries.first; query < patch.queries.end; ++query) {
        if (prefetches_at(head, block, query)) {
          for (const Tensor& tensor : {op.qkv.value, op.output.value}) head.prefetch_next_head(tensor, query);
        }
        advance_softmax(op, tiles, patch, query);
      }
      multiply(tiles.weights, tiles.v.from(patch.first_in_block), tiles.result.from(patch.queries.first),
               patch.queries.count(), tiles.channels, patch.keys.count(), Write::accumulate);
    });
  });
  for (int64_t query = own.first; query < own.end; ++query) {
    head.log_sum_exp[query] = tiles.top[query] + std::log(tiles.total[query]);
    scale_row(tiles.result.row(query), 1 / tiles.total[query], tiles.result.row(query), tiles.channels);
  }
  head.write(tiles.result.from(own.first), Third::whole, own, op.output.value);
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
HWY_INLINE void find_mean_gradients(const Attention& op, const Head& head, const Tiles& tiles, Positions queries) {
  head.read(op.output.value, Third::whole, queries, tiles.result.from(queries.first));
  for (int64_t query = queries.first; query < queries.end; ++query) {
    tiles.total[query] = sum_vectors(tiles.channels, [&](auto d, int64_t i) HWY_ATTR {
      return hn::Mul(hn::LoadU(d, tiles.result.row(query) + i), hn::LoadU(d, tiles.output_grad.row(query) + i));
    });
  }
}

// The task finds the gradients of its own positions, as queries and as keys. So no two tasks add to the same value.
void attend_backward(const Attention& op, int64_t task, Positions own, Room room) {
  const Head head(op, task);
  const Tiles tiles = take_tiles(op, head, room);
  const TileProducts multiply{precision_of(op), room};
  const Positions near = within_reach(own, op.reach, {0, head.length});
  head.read(op.qkv.value, Third::queries, near, tiles.q.from(near.first));
  head.read(op.output.grad, Third::whole, near, tiles.output_grad.from(near.first));
  find_mean_gradients(op, head, tiles, near);
  clear(tiles.result.from(near.first), near.count());
  for_each_block(op, head, own, [&](Positions block) HWY_ATTR {
    const bool owns_keys = own.overlaps(block);
    load_keys_and_values(op, head, tiles, block);
    transpose(tiles.v, tiles.v_transposed, block.count(), head.size);
    for (const Tile& grad : {tiles.k_grad, tiles.v_grad}) clear(grad, block.count());
    for_each_patch(op, tiles, block, owns_keys ? near : own, [&](const Patch& patch) HWY_ATTR {
      const int64_t queries = patch.queries.count();
      const int64_t keys = patch.keys.count();
      const int64_t at = patch.first_in_block;
      const Tile output_grad = tiles.output_grad.from(patch.queries.first);
      score(op, head, tiles, patch, multiply);
      multiply(output_grad, tiles.v_transposed.from(0, at), tiles.weights_grad, queries, patch.columns(), head.size,
               Write::overwrite);
      for (int64_t query = patch.queries.first; query < patch.queries.end; ++query) {
        if (prefetches_at(head, block, query)) {
          for (const Tensor& tensor : {op.qkv.value, op.qkv.grad, op.output.value, op.output.grad})
            head.prefetch_next_head(tensor, query);
        }
        softmax_backward(op, head, tiles, patch, query);
      }
      if (owns_keys) {
        multiply(tiles.weights.transposed(), output_grad, tiles.v_grad.from(at), keys, tiles.channels, queries,
                 Write::accumulate);
        multiply(tiles.weights_grad.transposed(), tiles.q.from(patch.queries.first), tiles.k_grad.from(at), keys,
                 tiles.channels, queries, Write::accumulate);
      }
      if (!own.overlaps(patch.queries)) return;
      multiply(tiles.weights_grad, tiles.k.from(at), tiles.result.from(patch.queries.first), queries, tiles.channels,
               keys, Write::accumulate);
    });
    if (!owns_keys) return;
    head.write(tiles.k_grad, Third::keys, block, op.qkv.grad);
    head.write(tiles.v_grad, Third::values, block, op.qkv.grad);
  });
  head.write(tiles.result.from(own.first), Third::queries, own, op.qkv.grad);
}

int64_t tile_bytes(int64_t length, int64_t head_size) { return Tiles(nullptr, length, head_size, kStripInBf16).bytes; }

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bert::cpu {

HWY_EXPORT(attend);
HWY_EXPORT(attend_backward);

namespace {

// The positions in a task. Stretches find most scores twice in backward, so a head stays whole unless it alone is more
// than a thread's share.
int64_t stretch_length(const Attention& op, const Context& context) {
  const auto work = [&](int64_t length) { return length * std::min(length, 2 * int64_t{op.reach} + 1); };
  const int32_t* offsets = op.offsets.as<int32_t>();
  int64_t total = 1;
  for (int64_t sequence = 0; sequence + 1 < op.offsets.rows; ++sequence) {
    total += work(offsets[sequence + 1] - offsets[sequence]) * op.heads;
  }
  const double shares = static_cast<double>(work(op.max_length)) * context.threads / static_cast<double>(total);
  const int64_t stretches = context.fixed_tiles || shares < 1.5 ? 1 : std::llround(6 * shares);
  return round_up(ceil_div(std::max(op.max_length, 1), stretches), kKeyBlock);
}

// Runs `kernel` on every sequence and head, then zeroes the filler rows of what it wrote.
template <class Kernel>
void for_each_head(const char* name, const Attention& op, const Context& context, const Tensor& written,
                   const Kernel& kernel) {
  const int32_t* offsets = op.offsets.as<int32_t>();
  const int64_t stretch = stretch_length(op, context);
  const int64_t stretches = ceil_div(op.max_length, stretch);
  const Workspace space(context, attention_room_bytes(op.max_length, op.output.value.cols / op.heads));
  for_each_task(name, (op.offsets.rows - 1) * op.heads * stretches, context, [&](int64_t task, int thread) {
    const int64_t sequence = task / stretches / op.heads;
    const int64_t first = task % stretches * stretch;
    const int64_t end = std::min<int64_t>(first + stretch, offsets[sequence + 1] - offsets[sequence]);
    if (first < end) kernel(op, task / stretches, Positions{first, end}, space.room(thread));
  });
  zero(written.row_range(op.real_rows, written.rows - op.real_rows), context);
}

}  // namespace

int64_t attention_room_bytes(int64_t length, int64_t head_size) {
  return HWY_STATIC_DISPATCH(tile_bytes)(length, head_size) + bf16::room_bytes();
}

void forward(const Attention& op, const Context& context) {
  for_each_head("attention", op, context, op.output.value, HWY_DYNAMIC_DISPATCH(attend));
}

void backward(const Attention& op, const Context& context) {
  for_each_head("attention's backward", op, context, op.qkv.grad, HWY_DYNAMIC_DISPATCH(attend_backward));
  backward(LinearTail{op.qkv_bias_grad}, op.qkv.grad, context);
}

}  // namespace bert::cpu
#endif
