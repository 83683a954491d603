// Flash attention's forward pass.
#include <cfloat>

#include "kernels/cuda/attention_flash.cuh"

namespace bert::cuda {
namespace {

using namespace flash;

template <class T, int D, int kStageCount>
struct ForwardTiles {
  SharedTile<T, D, kOwnRows> queries;
  SharedTile<T, D, kOtherRowsOf<D, kStageCount>> keys[kStageCount], values[kStageCount];
};

// Softmax over the tiles so far, for a lane's two rows. `top` is in unscaled scores. It starts finite, so that a block
// in which a query sees no key leaves its sums at 0.
struct RunningSoftmax {
  Floats<2> top{{-FLT_MAX, -FLT_MAX}};
  Floats<2> total;  // this lane's share

  // Turns a tile's scores into weights, and brings the output so far to the same scale.
  template <int kBlocksPerTile, int kSteps>
  BERT_DEVICE void advance(Block (&scores)[kBlocksPerTile], Block (&output)[kSteps], float scale_log2) {
    Floats<2> new_top = top;
    unrolled<kBlocksPerTile * 8>(
        [&](int n) { new_top[Block::row_half(n % 8)] = fmaxf(new_top[Block::row_half(n % 8)], scores[n / 8][n % 8]); });
    Floats<2> fade;
    unrolled<2>([&](int half) {
      new_top[half] = row_reduce(new_top[half], Max());
      fade[half] = exp2_fast((top[half] - new_top[half]) * scale_log2);
      total[half] *= fade[half];
    });
    top = new_top;
    unrolled<kSteps * 8>([&](int n) { output[n / 8][n % 8] *= fade[Block::row_half(n % 8)]; });
    unrolled<kBlocksPerTile * 8>([&](int n) {
      const int half = Block::row_half(n % 8);
      scores[n / 8][n % 8] = exp2_fast(fmaf(scores[n / 8][n % 8], scale_log2, -top[half] * scale_log2));
      total[half] += scores[n / 8][n % 8];
    });
  }
};

// A warp's 16 queries, and their output from the keys so far.
template <class T, int D>
struct QueryStrip {
  static constexpr int kSteps = D / 16;
  using Tile = SharedTile<T, D, kOtherRowsOf<D>>;

  // Takes in the blocks of keys from the tiles' `row` on. mask() may change their scores, and drop() their weights.
  template <int kBlocks, class Mask, class Drop>
  BERT_DEVICE void take(const Tile& keys, const Tile& values, int row, float scale, const Mask& mask,
                        const Drop& drop) {
    Block scores[kBlocks];
    unrolled<kSteps * kBlocks>([&](int n) {
      const int b = n % kBlocks;
      const int step = n / kBlocks;
      multiply_add<T>(scores[b], queries[step], keys.as_right_transposed(row + 16 * b, step));
    });
    mask(scores);
    softmax.advance(scores, output, scale * kLog2E);
    drop(scores);
    unrolled<kBlocks>([&](int b) {
      const auto weights = to_fragment<T>(scores[b]);
      unrolled<kSteps>([&](int step) { multiply_add<T>(output[step], weights, values.as_right(row + 16 * b, step)); });
    });
  }

  Fragment<Along::row> queries[kSteps];
  RunningSoftmax softmax;
  Block output[kSteps];
};

BERT_DEVICE void drop_weights(Block& weights, const Attention& op, const HeadTile& tile, int own, int other) {
  decide_dropout<Owner::queries>(op.dropout, tile.stream, own, other,
                                 [&](int i, bool kept) { weights[i] = kept ? weights[i] : 0.0F; });
}

template <class T, int D, Variant kVariant>
BERT_DEVICE void flash_forward(const Attention& op, const HeadTile& tile, Span seen) {
  constexpr int kOtherRows = kOtherRowsOf<D>;
  constexpr int kBlocksPerTile = kOtherRows / 16;
  auto& tiles = shared_tiles<ForwardTiles<T, D, kStages>>();
  OtherCopy<T, D> key_copy, value_copy;
  const auto start = [&](int first) {
    key_copy.start(tiles.keys[stage_of<D>(first)], tile.in<T>(op.qkv.value, 1), first, seen.end);
    value_copy.start(tiles.values[stage_of<D>(first)], tile.in<T>(op.qkv.value, 2), first, seen.end);
  };
  const auto land = [&] {
    key_copy.land(tiles.keys[0]);
    value_copy.land(tiles.values[0]);
  };
  OwnCopy<T, D> query_copy;
  query_copy.start(tiles.queries, tile.in<T>(op.qkv.value), tile.first_own, tile.length);
  start(seen.first);
  query_copy.land(tiles.queries);
  land();
  await_copies();

  const int own_row = 16 * warp_index();
  const int own = tile.first_own + own_row;
  QueryStrip<T, D> strip;
  unrolled<D / 16>([&](int step) { strip.queries[step] = tiles.queries.as_left(own_row, step); });
  for (int first = seen.first; first < seen.end; first += kOtherRows) {
    turn_to_tile<D>(first, seen, start, land);
    if (own >= tile.length) continue;
    const auto& keys = tiles.keys[stage_of<D>(first)];
    const auto& values = tiles.values[stage_of<D>(first)];
    if constexpr (kVariant != Variant::positional) {
      const auto mask = [&](Block* scores) {
        if (first + kOtherRows <= tile.length) return;
        unrolled<kBlocksPerTile>([&](int b) { mask_past_end(scores[b], first + 16 * b, tile.length); });
      };
      const auto drop = [&](Block* weights) {
        if (kVariant == Variant::plain) return;
        unrolled<kBlocksPerTile>([&](int b) { drop_weights(weights[b], op, tile, own, first + 16 * b); });
      };
      strip.template take<kBlocksPerTile>(keys, values, 0, tile.scale(), mask, drop);
    } else if (is_clear_tile<D>(own, first, op, tile)) {
      const auto leave = [](Block*) {};
      strip.template take<kBlocksPerTile>(keys, values, 0, tile.scale(), leave, leave);
    } else {
      // At the window's edges, and with dropout, the warp takes a block at a time, and only those that it sees.
      const Span mine = blocks_seen_by<kVariant>(own, 16, op, tile);
#pragma unroll 1
      for (int other = max(first, mine.first); other < min(first + kOtherRows, mine.end); other += 16) {
        const auto mask = [&](Block* scores) {
          mask_out_of_reach(*scores, own, other, op.reach);
          if (other + 16 > tile.length) mask_past_end(*scores, other, tile.length);
        };
        const auto drop = [&](Block* weights) {
          if (op.dropout.active()) drop_weights(*weights, op, tile, own, other);
        };
        strip.template take<1>(keys, values, other - first, tile.scale(), mask, drop);
      }
    }
  }
  if (own >= tile.length) return;

  Floats<2> factors;
  unrolled<2>([&](int half) {
    const float total = row_reduce(strip.softmax.total[half], Sum());
    factors[half] = __fdividef(op.dropout.scale, total);
    if (Block::lane_pair() == 0 && own + Block::row(half) < tile.length) {
      tile.per_query(op.log_sum_exp)[own + Block::row(half)] = strip.softmax.top[half] * tile.scale() + __logf(total);
    }
  });
  tiles.queries.write_through(strip.output, factors, own_row, tile.in<T>(op.output.value), tile.first_own, tile.length);
}

// Grid: a block for each tile of 64 queries. Block: 4 warps. A warp owns 16 queries, and a thread owns 8 values of each
// of the warp's 16 x 16 blocks, as Block describes.
//
// The trap is never reached: has_tensor_core_attention() keeps this from a card that lacks its instructions.
template <class T, int D, bool kDrops>
__global__ __launch_bounds__(kThreads, kResidentBlocks<D>) void flash_attend(Attention op, TileGrid grid) {
  if constexpr (kGeneration >= kFirstGenerationFor<T>) {
    const HeadTile tile(op, grid, blockIdx.x, kOwnRows, D);
    if (tile.is_past_end()) return;
    flash_forward<T, D, kDrops ? Variant::dropout : Variant::plain>(op, tile, {0, tile.length});
  } else {
    __trap();
  }
}

// Grid: a block for each tile, and the relay's few more. Block: as in flash_attend(). A block turns the Q and K of a
// tile further on, and then attends with its own.
template <class T, int D>
__global__ __launch_bounds__(kThreads, kResidentBlocks<D>) void flash_attend_positional(Attention op, TileGrid grid,
                                                                                        Relay relay) {
  if constexpr (kGeneration >= kFirstGenerationFor<T>) {
    const int number = relay.lead(op, grid, kOwnRows, D, &shared_tiles<int>(), [&](const HeadTile& ahead) {
      if (op.rotation.present()) rotate_tile<T, D, kOwnRows, kThreads>(op, ahead);
      __syncthreads();
      relay.hand_over(ahead);
    });
    if (number < 0) return;
    const HeadTile tile(op, grid, number, kOwnRows, D);
    if (tile.is_past_end()) return;
    const Span seen = blocks_seen_by<Variant::positional>(tile.first_own, kOwnRows, op, tile);
    relay.await(tile, seen, kOwnRows);
    flash_forward<T, D, Variant::positional>(op, tile, seen);
  } else {
    __trap();
  }
}

}  // namespace

bool has_tensor_core_attention(const Attention& op, const Context& context) {
  bool has_kernels = false;
  dispatch_heads(op.qkv.value.dtype, head_size_of(op), context, [&](auto, auto) { has_kernels = true; });
  return has_kernels;
}

void tensor_core_forward(const Attention& op, const Context& context) {
  const TileGrid tiles = TileGrid::of(op, kOwnRows);
  const Relay relay = uses_positions(op) ? Relay::prepare(op, kOwnRows, 0, context) : Relay();
  dispatch_shape(op, context, [&](auto tag, auto size, auto drops) {
    using T = typename decltype(tag)::type;
    constexpr int D = decltype(size)::value;
    const Grid grid(tiles.count + relay.lag, 1, kThreads, bytes_of_tiles<ForwardTiles, T, D>(context));
    if (uses_positions(op)) return launch(flash_attend_positional<T, D>, grid, context, op, tiles, relay);
    launch(flash_attend<T, D, decltype(drops)::value>, grid, context, op, tiles);
  });
}

}  // namespace bert::cuda
