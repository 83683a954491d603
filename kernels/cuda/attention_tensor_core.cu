// Flash attention on tensor cores, for 16-bit types and head sizes 32, 64 and 128. A block of 4 warps owns 64 rows, and
// loads the other side's next tile while it works on this one. Scores never leave the registers.
#include <cfloat>

#include "kernels/cuda/draws.cuh"
#include "kernels/cuda/tensor_core.cuh"

namespace bert::cuda {
namespace {

// As many as an A100's shared memory holds. On short sequences only other blocks can hide the first loads.
template <int D>
constexpr int kResidentBlocks = D < 128 ? 3 : 1;

template <class T, int D>
struct ForwardTiles {
  SharedTile<T, D> queries;
  SharedTile<T, D> keys[2];
  SharedTile<T, D> values[2];
};

template <class T, int D>
struct BackwardTiles {
  SharedTile<T, D> own_scored, own_weighed;
  SharedTile<T, D> scored[2], weighed[2];
  float log_sum_exp[2][kTileRows], delta[2][kTileRows];  // of the other side, when that is the queries
};

static_assert(sizeof(BackwardTiles<__half, 128>) <= 99 << 10, "sm_86 and sm_89 give a block no more shared memory");

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800

constexpr int kBlocksPerTile = kTileRows / 16;

template <class Tiles>
BERT_DEVICE Tiles& shared_tiles() {
  extern __shared__ __align__(128) char tile_memory[];
  return *reinterpret_cast<Tiles*>(tile_memory);
}

// Calls body(i, kept) for the block at (own, other). Two calls of the generator decide all 8 of a lane's values.
template <Owner kOwner, class Body>
BERT_DEVICE void decide_dropout(const Dropout& dropout, uint64_t stream, int own, int other, const Body& body) {
  constexpr bool kQueries = kOwner == Owner::queries;
  unrolled<2>([&](int odd) {
    const uint32_t own_pair = own / 2 + lane() / 4;
    const uint32_t other_pair = other / 2 + lane() % 4 * 2 + odd;
    const RandomWords words =
        Draws(stream).attention(kQueries ? own_pair : other_pair, kQueries ? other_pair : own_pair);
    unrolled<4>([&](int n) {
      const int i = 2 * n + odd;
      const int query_half = kQueries ? Block::row_half(i) : Block::column_half(i);
      const int key_half = kQueries ? Block::column_half(i) : Block::row_half(i);
      body(i, dropout.keeps(query_half == 0 ? words.first : words.second, key_half));
    });
  });
}

// Columns past the sequence's end get a weight of 0.
BERT_DEVICE void mask_scores(Block& scores, int first_column, int length) {
  unrolled<8>([&](int i) { scores[i] = first_column + Block::column(i) < length ? scores[i] : -INFINITY; });
}

// Softmax over the tiles so far, for a lane's two rows. `top` is in unscaled scores.
struct RunningSoftmax {
  Floats<2> top{{-FLT_MAX, -FLT_MAX}};
  Floats<2> total;  // this lane's share

  // Turns a tile's scores into weights, and brings the output so far to the same scale.
  template <int kSteps>
  BERT_DEVICE void advance(Block (&scores)[kBlocksPerTile], Block (&output)[kSteps], float scale_log2) {
    Floats<2> new_top = top;
    unrolled<kBlocksPerTile * 8>(
        [&](int n) { new_top[Block::row_half(n % 8)] = fmaxf(new_top[Block::row_half(n % 8)], scores[n / 8][n % 8]); });
    Floats<2> fade;
    unrolled<2>([&](int half) {
      new_top[half] = warp_reduce<4>(new_top[half], Max());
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

template <class T, int D, bool kDrops>
BERT_DEVICE void flash_forward(const Attention& op) {
  constexpr int kSteps = D / 16;
  const HeadTile tile(op, kTileRows, D);
  if (tile.first_own >= tile.length) return;
  auto& tiles = shared_tiles<ForwardTiles<T, D>>();
  const auto start_loading = [&](int first) {
    tiles.keys[first / kTileRows % 2].start_loading(tile.in<T>(op.qkv.value, 1), first, tile.length);
    tiles.values[first / kTileRows % 2].start_loading(tile.in<T>(op.qkv.value, 2), first, tile.length);
  };
  tiles.queries.start_loading(tile.in<T>(op.qkv.value), tile.first_own, tile.length);
  start_loading(0);
  await_copies();

  const int own_row = warp_first_row();
  const int own = tile.first_own + own_row;
  Fragment queries[kSteps];
  unrolled<kSteps>([&](int step) { queries[step] = tiles.queries.as_left(own_row, step); });
  RunningSoftmax softmax;
  Block output[kSteps];
  for (int first = 0; first < tile.length; first += kTileRows) {
    if (first > 0) await_copies();
    if (first + kTileRows < tile.length) start_loading(first + kTileRows);
    if (own >= tile.length) continue;
    const int buffer = first / kTileRows % 2;
    Block scores[kBlocksPerTile];
    unrolled<kSteps * kBlocksPerTile>([&](int n) {
      const int b = n % kBlocksPerTile;
      const int step = n / kBlocksPerTile;
      multiply_add<T>(scores[b], queries[step], tiles.keys[buffer].as_right_transposed(16 * b, step));
    });
    if (first + kTileRows > tile.length) {
      unrolled<kBlocksPerTile>([&](int b) { mask_scores(scores[b], first + 16 * b, tile.length); });
    }
    softmax.advance(scores, output, tile.scale() * kLog2E);
    if constexpr (kDrops) {
      unrolled<kBlocksPerTile>([&](int b) {
        decide_dropout<Owner::queries>(op.dropout, tile.stream, own, first + 16 * b,
                                       [&](int i, bool kept) { scores[b][i] = kept ? scores[b][i] : 0.0F; });
      });
    }
    unrolled<kBlocksPerTile>([&](int b) {
      const Fragment weights = to_fragment<T>(scores[b]);
      unrolled<kSteps>(
          [&](int step) { multiply_add<T>(output[step], weights, tiles.values[buffer].as_right(16 * b, step)); });
    });
  }
  if (own >= tile.length) return;

  Floats<2> factors;
  unrolled<2>([&](int half) {
    const float total = warp_reduce<4>(softmax.total[half], Sum());
    factors[half] = __fdividef(op.dropout.scale, total);
    if (lane() % 4 == 0 && own + Block::row(half) < tile.length) {
      tile.per_query(op.log_sum_exp)[own + Block::row(half)] = softmax.top[half] * tile.scale() + __logf(total);
    }
  });
  tiles.queries.write_through(output, factors, own_row, tile.in<T>(op.output.value), tile.first_own, tile.length);
}

// The 4 lanes that share a query share its channels.
template <class T, int D>
BERT_DEVICE float find_delta(const Attention& op, const HeadTile& tile, int query) {
  float sum = 0;
  unrolled<D / 32>([&](int n) {
    const int channel = 32 * n + lane() % 4 * kGroup;
    const Floats<> output = load_whole(tile.in<T>(op.output.value)[query] + channel);
    const Floats<> grad = load_whole(tile.in<T>(op.output.grad)[query] + channel);
    unrolled<kGroup>([&](int i) { sum += output[i] * grad[i]; });
  });
  return warp_reduce<4>(sum, Sum());
}

template <class T, int D, bool kDrops, Owner kOwner>
BERT_DEVICE void flash_backward(const Attention& op, const Tensor& deltas) {
  constexpr bool kQueries = kOwner == Owner::queries;
  constexpr int kSteps = D / 16;
  constexpr bool kOwnInRegisters = kQueries || D < 128;  // beside two 16 x 128 sums they would spill
  const HeadTile tile(op, kTileRows, D);
  if (tile.first_own >= tile.length) return;
  auto& tiles = shared_tiles<BackwardTiles<T, D>>();
  const auto start_loading = [&](int first) {
    const int buffer = first / kTileRows % 2;
    const Side<T> other(op, tile, !kQueries);
    tiles.scored[buffer].start_loading(other.scored, first, tile.length);
    tiles.weighed[buffer].start_loading(other.weighed, first, tile.length);
    if constexpr (!kQueries) {
      const int row = static_cast<int>(threadIdx.x % kTileRows);
      const bool second = threadIdx.x >= kTileRows;
      const float* source = second ? tile.per_query(deltas) : tile.per_query(op.log_sum_exp);
      copy_async<4>(shared_address(second ? &tiles.delta[buffer][row] : &tiles.log_sum_exp[buffer][row]),
                    source + first + row, first + row < tile.length);
    }
  };
  const Side<T> own_side(op, tile, kQueries);
  tiles.own_scored.start_loading(own_side.scored, tile.first_own, tile.length);
  tiles.own_weighed.start_loading(own_side.weighed, tile.first_own, tile.length);
  start_loading(0);

  const int own_row = warp_first_row();
  const int own = tile.first_own + own_row;
  Floats<2> own_log_sum_exp;
  Floats<2> own_delta;  // divided by dropout's scale, which is left for the end
  if constexpr (kQueries) {
    unrolled<2>([&](int half) {
      const int query = min(own + Block::row(half), tile.length - 1);
      own_log_sum_exp[half] = tile.per_query(op.log_sum_exp)[query];
      own_delta[half] = find_delta<T, D>(op, tile, query) * reciprocal_fast(op.dropout.scale);
      if (lane() % 4 == 0 && query == own + Block::row(half)) tile.per_query(deltas)[query] = own_delta[half];
    });
  }
  await_copies();
  Fragment own_scored[kSteps];
  Fragment own_weighed[kSteps];
  const auto read_own = [&](int step) {
    own_scored[step] = tiles.own_scored.as_left(own_row, step);
    own_weighed[step] = tiles.own_weighed.as_left(own_row, step);
  };
  if constexpr (kOwnInRegisters) unrolled<kSteps>(read_own);

  const float scale_log2 = tile.scale() * kLog2E;
  Block scored_grad[kSteps];
  Block value_grad[kSteps];
  for (int first = 0; first < tile.length; first += kTileRows) {
    if (first > 0) await_copies();
    if (first + kTileRows < tile.length) start_loading(first + kTileRows);
    if (own >= tile.length) continue;
    const int buffer = first / kTileRows % 2;
#pragma unroll 1
    for (int row = 0; row < min(kTileRows, tile.length - first); row += 16) {
      Block weights;
      Block grads;
      unrolled<kSteps>([&](int step) {
        if constexpr (!kOwnInRegisters) read_own(step);
        multiply_add<T>(weights, own_scored[step], tiles.scored[buffer].as_right_transposed(row, step));
        multiply_add<T>(grads, own_weighed[step], tiles.weighed[buffer].as_right_transposed(row, step));
      });
      // Queries past the end need no mask: all that was loaded for them is 0.
      if (kQueries && first + row + 16 > tile.length) mask_scores(weights, first + row, tile.length);
      const auto of_query = [&](const Floats<2>& if_own, const float* if_other, int i) {
        if constexpr (kQueries) return if_own[Block::row_half(i)];
        const float2 pair = *reinterpret_cast<const float2*>(if_other + row + Block::column(i & ~1));
        return i % 2 == 0 ? pair.x : pair.y;
      };
      unrolled<8>([&](int i) {
        const float log_sum_exp = of_query(own_log_sum_exp, tiles.log_sum_exp[buffer], i);
        weights[i] = exp2_fast(fmaf(weights[i], scale_log2, -log_sum_exp * kLog2E));
      });
      Block kept_weights = weights;
      if constexpr (kDrops) {
        decide_dropout<kOwner>(op.dropout, tile.stream, own, first + row,
                               [&](int i, bool kept) { kept_weights[i] = kept ? weights[i] : 0.0F; });
      }
      unrolled<8>([&](int i) {
        const float delta = of_query(own_delta, tiles.delta[buffer], i);
        grads[i] = kept_weights[i] * grads[i] - weights[i] * delta;
      });
      const Fragment score_grads = to_fragment<T>(grads);
      const Fragment value_weights = to_fragment<T>(kept_weights);
      unrolled<kSteps>([&](int step) {
        multiply_add<T>(scored_grad[step], score_grads, tiles.scored[buffer].as_right(row, step));
        if constexpr (!kQueries)
          multiply_add<T>(value_grad[step], value_weights, tiles.weighed[buffer].as_right(row, step));
      });
    }
  }
  if (own >= tile.length) return;
  const float factor = tile.scale() * op.dropout.scale;
  tiles.own_scored.write_through(scored_grad, {{factor, factor}}, own_row, tile.in<T>(op.qkv.grad, kQueries ? 0 : 1),
                                 tile.first_own, tile.length);
  if constexpr (!kQueries) {
    tiles.own_weighed.write_through(value_grad, {{op.dropout.scale, op.dropout.scale}}, own_row,
                                    tile.in<T>(op.qkv.grad, 2), tile.first_own, tile.length);
  }
}

#else  // Older targets lack these instructions, and has_tensor_core_attention() keeps them from being launched.

template <class T, int D, bool kDrops>
BERT_DEVICE void flash_forward(const Attention&) {
  __trap();
}
template <class T, int D, bool kDrops, Owner kOwner>
BERT_DEVICE void flash_backward(const Attention&, const Tensor&) {
  __trap();
}

#endif

template <class T, int D, bool kDrops>
__global__ __launch_bounds__(kTileThreads, kResidentBlocks<D>) void flash_attend(Attention op) {
  flash_forward<T, D, kDrops>(op);
}

template <class T, int D, bool kDrops, Owner kOwner>
__global__ __launch_bounds__(kTileThreads, kResidentBlocks<D>) void flash_attend_backward(Attention op, Tensor deltas) {
  flash_backward<T, D, kDrops, kOwner>(op, deltas);
}

// Calls body(type tag, head size, whether it drops), all as constants, if there are kernels for the op. With no branch
// around the draws, they can be scheduled between the products.
template <class Body>
void dispatch_shape(const Attention& op, const Body& body) {
  dispatch(op.qkv.value.dtype, [&](auto tag) {
    if constexpr (!std::is_same_v<typename decltype(tag)::type, float>) {
      const int64_t head_size = op.output.value.cols / op.heads;
      const auto try_size = [&](auto size) {
        if (head_size != decltype(size)::value) return;
        op.dropout.active() ? body(tag, size, std::true_type()) : body(tag, size, std::false_type());
      };
      try_size(std::integral_constant<int, 32>());
      try_size(std::integral_constant<int, 64>());
      try_size(std::integral_constant<int, 128>());
    }
  });
}

}  // namespace

bool has_tensor_core_attention(const Attention& op, const Context& context) {
  bool has_kernels = false;
  dispatch_shape(op, [&](auto, auto, auto) { has_kernels = true; });
  return has_kernels && context.code_generation >= 80;
}

void tensor_core_forward(const Attention& op, const Context& context) {
  dispatch_shape(op, [&](auto tag, auto size, auto drops) {
    using T = typename decltype(tag)::type;
    constexpr int D = decltype(size)::value;
    constexpr bool kDrops = decltype(drops)::value;
    launch(flash_attend<T, D, kDrops>, {HeadTile::blocks(op, kTileRows), 1, kTileThreads, sizeof(ForwardTiles<T, D>)},
           context, op);
  });
}

void tensor_core_backward(const Attention& op, const Tensor& deltas, const Context& context) {
  dispatch_shape(op, [&](auto tag, auto size, auto drops) {
    using T = typename decltype(tag)::type;
    constexpr int D = decltype(size)::value;
    constexpr bool kDrops = decltype(drops)::value;
    const Grid grid(HeadTile::blocks(op, kTileRows), 1, kTileThreads, sizeof(BackwardTiles<T, D>));
    launch(flash_attend_backward<T, D, kDrops, Owner::queries>, grid, context, op, deltas);
    launch(flash_attend_backward<T, D, kDrops, Owner::keys>, grid, context, op, deltas);
  });
}

}  // namespace bert::cuda
