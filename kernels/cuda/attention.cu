// The portable attention, for any dtype, head size and card, in fp32 arithmetic. This file also chooses between it and
// the tensor cores' kernels.
//
// It never stores the scores. A warp owns 4 rows, and walks over the other side 32 rows at a time. To find scores, each
// lane takes one of those 32 rows. To sum results, each lane takes every 32nd channel.
#include <cfloat>

#include "kernels/cuda/attention_rotation.cuh"

namespace bert::cuda {
namespace {

constexpr int kOwn = PortableAttention::kOwnRows;
constexpr int kOthers = PortableAttention::kOtherRows;
constexpr int kMaxWarps = 4;
constexpr int kResidentBlocks = kGeneration >= 75 ? 4 : 3;  // with 4, an older card's registers would spill
constexpr int kLaneChannels = PortableAttention::kMaxHeadSize / 32;

using PerOwn = Floats<kOwn>;

BERT_DEVICE float4* shared_memory() {
  extern __shared__ float4 memory[];
  return memory;
}

// The block's shared memory. It holds two tensors of each side: index 0 is Q or K, which give the scores, and index 1
// is V or the output's gradient.
class Tiles {
 public:
  BERT_DEVICE explicit Tiles(const HeadTile& tile) : tile_(tile), stride_(PortableAttention::other_stride(tile.size)) {
    mine_ = shared_memory() + threadIdx.y * (PortableAttention::warp_floats(tile.size) / kOwn);
    others_ = reinterpret_cast<float*>(shared_memory()) + blockDim.y * PortableAttention::warp_floats(tile.size);
  }

  BERT_DEVICE int own_row(int i) const { return tile_.first_own + static_cast<int>(threadIdx.y) * kOwn + i; }

  template <class T>
  BERT_DEVICE void load_own(int index, HeadRows<T> rows) const {
    for (int channel = threadIdx.x; channel < tile_.size; channel += 32) {
      PerOwn values;
      unrolled<kOwn>([&](int i) {
        if (own_row(i) < tile_.length) values[i] = static_cast<float>(rows[own_row(i)][channel]);
      });
      mine_[index * tile_.size + channel] = to_vector(values);
    }
  }

  template <class T>
  BERT_DEVICE void load_others(int first, int end, const Side<T>& side) const {
    __syncthreads();
    for (int row = threadIdx.y; row < kOthers; row += blockDim.y) {
      const bool real = first + row < end;
      for (int channel = threadIdx.x; channel < tile_.size; channel += 32) {
        other(0, row)[channel] = real ? static_cast<float>(side.scored[first + row][channel]) : 0.0F;
        other(1, row)[channel] = real ? static_cast<float>(side.weighed[first + row][channel]) : 0.0F;
      }
    }
    __syncthreads();
  }

  // The dot product of each of the warp's rows with this lane's row of the other side.
  BERT_DEVICE PerOwn dot(int index) const {
    PerOwn sums;
    const float* theirs = other(index, threadIdx.x);
#pragma unroll 4
    for (int channel = 0; channel < tile_.size; ++channel) {
      add_scaled(sums, mine_[index * tile_.size + channel], theirs[channel]);
    }
    return sums;
  }

  // Adds the other side's first `count` rows to `sums`. Lane r supplies the weights of row r.
  BERT_DEVICE void accumulate(int index, const PerOwn& weights, int count, PerOwn (&sums)[kLaneChannels]) const {
    float4* by_row = mine_ + 2 * tile_.size + index * kOthers;
    by_row[threadIdx.x] = to_vector(weights);
    __syncwarp();
    for_each_channel([&](int slot, int channel) {
#pragma unroll 4
      for (int row = 0; row < count; ++row) add_scaled(sums[slot], by_row[row], other(index, row)[channel]);
    });
  }

  template <class T>
  BERT_DEVICE void store_own(HeadRows<T> rows, const PerOwn (&sums)[kLaneChannels], const PerOwn& factors) const {
    for_each_channel([&](int slot, int channel) {
      unrolled<kOwn>([&](int i) {
        if (own_row(i) < tile_.length) rows[own_row(i)][channel] = static_cast<T>(sums[slot][i] * factors[i]);
      });
    });
  }

  // Two channels that turn together lie in different lanes, so they meet where the warp's own rows were.
  template <class T>
  BERT_DEVICE void store_rotated_back(HeadRows<T> rows, const PerOwn (&sums)[kLaneChannels], float factor,
                                      const Tensor& rotation) const {
    for_each_channel([&](int slot, int channel) { mine_[channel] = to_vector(sums[slot]); });
    __syncwarp();
    const int half = tile_.size / 2;
#pragma unroll 1
    for (int channel = threadIdx.x; channel < half; channel += 32) {
      PerOwn first;
      PerOwn second;
      add_scaled(first, mine_[channel], factor);
      add_scaled(second, mine_[half + channel], factor);
      unrolled<kOwn>([&](int i) {
        if (own_row(i) >= tile_.length) return;
        const float* angle = rotation.row<float>(own_row(i)) + channel;
        rotate(first[i], second[i], angle[0], -angle[half]);
        rows[own_row(i)][channel] = static_cast<T>(first[i]);
        rows[own_row(i)][half + channel] = static_cast<T>(second[i]);
      });
    }
  }

 private:
  static BERT_DEVICE float4 to_vector(const PerOwn& v) { return make_float4(v[0], v[1], v[2], v[3]); }
  static BERT_DEVICE void add_scaled(PerOwn& sums, float4 v, float factor) {
    sums[0] += v.x * factor, sums[1] += v.y * factor, sums[2] += v.z * factor, sums[3] += v.w * factor;
  }

  template <class Body>
  BERT_DEVICE void for_each_channel(const Body& body) const {
    unrolled<kLaneChannels>([&](int slot) {
      if (const int channel = 32 * slot + static_cast<int>(threadIdx.x); channel < tile_.size) body(slot, channel);
    });
  }

  BERT_DEVICE float* other(int index, int row) const { return others_ + (index * kOthers + row) * stride_; }

  const HeadTile& tile_;
  int stride_;
  float4* mine_;   // [2, head size] own rows, then [2, 32] weights; a float4 spans the warp's 4 rows
  float* others_;  // [2, 32, stride]
};

// What dropout multiplies one attention weight by.
BERT_DEVICE float keep_factor(const Dropout& dropout, uint64_t stream, int query, int key) {
  if (!dropout.active()) return 1;
  const RandomWords words = attention_draws(stream, pair_index(query), pair_index(key));
  return dropout.keeps(query % 16 < 8 ? words.first : words.second, key % 16 / 8) ? dropout.scale : 0.0F;
}

// Turns a tile's Q and K in place. A warp takes a row at a time, and a lane every 32nd pair of channels.
template <class T>
BERT_DEVICE void rotate_rows(const Attention& op, const HeadTile& tile, int tile_rows) {
  const int half = tile.size / 2;
  const int end = min(tile.first_own + tile_rows, tile.length);
#pragma unroll 1
  for (int row = tile.first_own + static_cast<int>(threadIdx.y); row < end; row += blockDim.y) {
#pragma unroll 1
    for (int channel = threadIdx.x; channel < half; channel += 32) {
      const float cosine = op.rotation.row<float>(row)[channel];
      const float sine = op.rotation.row<float>(row)[half + channel];
      unrolled<2>([&](int part) {
        T* pair = tile.in<T>(op.qkv.value, part)[row] + channel;
        auto first = static_cast<float>(pair[0]);
        auto second = static_cast<float>(pair[half]);
        rotate(first, second, cosine, sine);
        pair[0] = static_cast<T>(first);
        pair[half] = static_cast<T>(second);
      });
    }
  }
}

// Grid: a block for each tile of queries, and with a rotation the relay's few more. Block: 32 lanes by up to 4 warps. A
// warp owns 4 queries, and a lane owns every 32nd channel of their outputs.
//
// The softmax is found online: `top` is the highest score so far, and when it rises, the sums so far fade to match.
// It starts finite, so that a tile in which a query sees no key leaves its sums at 0.
template <class T>
__global__ __launch_bounds__(32 * kMaxWarps, kResidentBlocks) void attend(Attention op, TileGrid grid, Relay relay,
                                                                          int head_size) {
  const int tile_rows = static_cast<int>(blockDim.y) * kOwn;
  int number = static_cast<int>(blockIdx.x);
  if (op.rotation.present()) {
    number = relay.lead(op, grid, tile_rows, head_size, shared_memory(), [&](const HeadTile& ahead) {
      rotate_rows<T>(op, ahead, tile_rows);
      __syncthreads();
      relay.hand_over(ahead);
    });
    if (number < 0) return;
  }
  const HeadTile tile(op, grid, number, tile_rows, head_size);
  if (tile.is_past_end()) return;
  const Span seen = tile.seen_by(tile.first_own, tile_rows, op.reach);
  if (op.rotation.present()) relay.await(tile, seen, tile_rows);
  const Tiles tiles(tile);
  tiles.load_own(0, tile.in<T>(op.qkv.value));
  PerOwn top{{-FLT_MAX, -FLT_MAX, -FLT_MAX, -FLT_MAX}};
  PerOwn total;  // this lane's share
  PerOwn output[kLaneChannels];
  for (int first = seen.first; first < seen.end; first += kOthers) {
    tiles.load_others(first, seen.end, Side<T>(op, tile, false));
    const int key = first + static_cast<int>(threadIdx.x);
    PerOwn weights = tiles.dot(0);
    unrolled<kOwn>([&](int i) {
      const bool sees = key < seen.end && is_within(key - tiles.own_row(i), op.reach);
      const float score = sees ? weights[i] * tile.scale() : -INFINITY;
      const float new_top = fmaxf(top[i], warp_reduce(score, Max()));
      const float fade = __expf(top[i] - new_top);
      const float weight = __expf(score - new_top);
      top[i] = new_top;
      total[i] = total[i] * fade + weight;
      unrolled<kLaneChannels>([&](int slot) { output[slot][i] *= fade; });
      weights[i] = weight * keep_factor(op.dropout, tile.stream, tiles.own_row(i), key);
    });
    tiles.accumulate(1, weights, min(kOthers, seen.end - first), output);
  }
  unrolled<kOwn>([&](int i) {
    const float sum = warp_reduce(total[i], Sum());
    if (threadIdx.x == 0 && tiles.own_row(i) < tile.length) {
      tile.per_query(op.log_sum_exp)[tiles.own_row(i)] = top[i] + logf(sum);
    }
    total[i] = 1 / sum;
  });
  tiles.store_own(tile.in<T>(op.output.value), output, total);
}

// The dot product of a query's output with that output's gradient. The whole warp calls this.
template <class T>
BERT_DEVICE float find_delta(const Attention& op, const HeadTile& tile, int query) {
  float sum = 0;
  for (int channel = threadIdx.x; query < tile.length && channel < tile.size; channel += 32) {
    sum += static_cast<float>(tile.in<T>(op.output.value)[query][channel]) *
           static_cast<float>(tile.in<T>(op.output.grad)[query][channel]);
  }
  return warp_reduce(sum, Sum());
}

// Grid: a block for each tile. Block: as in attend(). A warp owns 4 queries or 4 keys, as kOwner says, and a lane owns
// every 32nd channel of their gradients. The weights are found again from the saved log-sum-exp.
template <class T, Owner kOwner>
__global__ __launch_bounds__(32 * kMaxWarps, kResidentBlocks) void attend_backward(Attention op, TileGrid grid,
                                                                                   Tensor deltas, int head_size) {
  constexpr bool kQueries = kOwner == Owner::queries;
  const int tile_rows = static_cast<int>(blockDim.y) * kOwn;
  const HeadTile tile(op, grid, blockIdx.x, tile_rows, head_size);
  if (tile.is_past_end()) return;
  const Span seen = tile.seen_by(tile.first_own, tile_rows, op.reach);
  const Tiles tiles(tile);
  const Side<T> own(op, tile, kQueries);
  tiles.load_own(0, own.scored);
  tiles.load_own(1, own.weighed);
  PerOwn own_delta;
  if constexpr (kQueries) {
    unrolled<kOwn>([&](int i) {
      own_delta[i] = find_delta<T>(op, tile, tiles.own_row(i));
      if (threadIdx.x == 0 && tiles.own_row(i) < tile.length) tile.per_query(deltas)[tiles.own_row(i)] = own_delta[i];
    });
  }
  PerOwn scored_grad[kLaneChannels];
  PerOwn value_grad[kLaneChannels];
  for (int first = seen.first; first < seen.end; first += kOthers) {
    tiles.load_others(first, seen.end, Side<T>(op, tile, !kQueries));
    const PerOwn scores = tiles.dot(0);
    const PerOwn weight_grads = tiles.dot(1);
    PerOwn weights;
    PerOwn score_grads;
    unrolled<kOwn>([&](int i) {
      const int other = first + static_cast<int>(threadIdx.x);
      const int query = kQueries ? tiles.own_row(i) : other;
      const int key = kQueries ? other : tiles.own_row(i);
      if (query >= seen.end || key >= seen.end || !is_within(key - query, op.reach)) return;
      const float weight = __expf(scores[i] * tile.scale() - tile.per_query(op.log_sum_exp)[query]);
      const float keep = keep_factor(op.dropout, tile.stream, query, key);
      score_grads[i] = weight * (weight_grads[i] * keep - (kQueries ? own_delta[i] : tile.per_query(deltas)[query]));
      weights[i] = weight * keep;
    });
    const int count = min(kOthers, seen.end - first);
    tiles.accumulate(0, score_grads, count, scored_grad);
    if constexpr (!kQueries) tiles.accumulate(1, weights, count, value_grad);
  }
  const float scale = tile.scale();
  const HeadRows<T> scored_rows = tile.in<T>(op.qkv.grad, kQueries ? 0 : 1);
  if (op.rotation.present()) {
    tiles.store_rotated_back(scored_rows, scored_grad, scale, op.rotation);
  } else {
    tiles.store_own(scored_rows, scored_grad, {{scale, scale, scale, scale}});
  }
  if constexpr (!kQueries) tiles.store_own(tile.in<T>(op.qkv.grad, 2), value_grad, {{1, 1, 1, 1}});
}

// A block gets as many warps as the card's shared memory allows.
int warps_for(const Attention& op, const Context& context) {
  int warps = kMaxWarps;
  while (warps > 1 && PortableAttention::shared_bytes(head_size_of(op), warps) > context.max_shared_bytes) --warps;
  return warps;
}

Grid grid_for(const Attention& op, int blocks, int warps) {
  return {blocks, 1, dim3(32, warps), PortableAttention::shared_bytes(head_size_of(op), warps)};
}

void portable_forward(const Attention& op, const Context& context) {
  const int warps = warps_for(op, context);
  const TileGrid tiles = TileGrid::of(op, warps * kOwn);
  const Relay relay = op.rotation.present() ? Relay::prepare(op, warps * kOwn, 0, context) : Relay();
  const Grid grid = grid_for(op, tiles.count + relay.lag, warps);
  dispatch(op.qkv.value.dtype, [&](auto tag) {
    launch(attend<typename decltype(tag)::type>, grid, context, op, tiles, relay, head_size_of(op));
  });
}

void portable_backward(const Attention& op, const Tensor& deltas, const Context& context) {
  const int warps = warps_for(op, context);
  const TileGrid tiles = TileGrid::of(op, warps * kOwn);
  const Grid grid = grid_for(op, tiles.count, warps);
  dispatch(op.qkv.value.dtype, [&](auto tag) {
    using T = typename decltype(tag)::type;
    launch(attend_backward<T, Owner::queries>, grid, context, op, tiles, deltas, head_size_of(op));
    launch(attend_backward<T, Owner::keys>, grid, context, op, tiles, deltas, head_size_of(op));
  });
}

Tensor filler_rows(const Attention& op, const Tensor& tensor) {
  return tensor.row_range(op.real_rows, tensor.rows - op.real_rows);
}

}  // namespace

void forward(const Attention& op, const Context& context) {
  zero(filler_rows(op, op.output.value), context);
  if (has_tensor_core_attention(op, context)) return tensor_core_forward(op, context);
  portable_forward(op, context);
}

void backward(const Attention& op, const Context& context) {
  zero(filler_rows(op, op.qkv.grad), context);
  if (context.tactics.one_kernel_attention && !uses_positions(op) &&
      has_one_kernel_backward(op.qkv.value.dtype, head_size_of(op), op.max_length, context)) {
    return one_kernel_backward(op, context);
  }
  Tensor deltas = op.log_sum_exp;
  deltas.data = context.take(deltas.bytes());
  if (has_tensor_core_attention(op, context)) {
    tensor_core_backward(op, deltas, context);
  } else {
    portable_backward(op, deltas, context);
  }
  backward(LinearTail{op.qkv_bias_grad}, op.qkv.grad, context);
}

}  // namespace bert::cuda
