// Flash attention on tensor cores, for 16-bit types and head sizes 32, 64 and 128. A block owns 64 rows of one side,
// and loads the other side's next tile while it works on this one. The scores never leave the registers, so the memory
// used grows with the length and not with its square.
#include <cfloat>

#include "kernels/cuda/attention_tensor_core.cuh"

namespace bert::cuda {
namespace {

constexpr int kOwnRows = 64;
constexpr int kThreads = 128;

// The rows in a tile of the other side. There are fewer on cards where the next tile must wait in registers.
template <int D, int kStageCount = kStages>
constexpr int kOtherRowsOf = kStageCount == 2 ? 64
                             : D < 128        ? 32
                                              : 16;

// The blocks that should share a multiprocessor: as many as an A100's shared memory holds, or a T4's. On short
// sequences, only other blocks can hide the wait for the first loads.
template <int D>
constexpr int kResidentBlocks = D == 128            ? 1
                                : kGeneration >= 80 ? 3
                                                    : 2;

template <class T, int D, int kStageCount>
struct ForwardTiles {
  SharedTile<T, D, kOwnRows> queries;
  SharedTile<T, D, kOtherRowsOf<D, kStageCount>> keys[kStageCount], values[kStageCount];
};

template <class T, int D, int kStageCount>
struct BackwardTiles {
  static constexpr int kRows = kOtherRowsOf<D, kStageCount>;

  SharedTile<T, D, kOwnRows> own_scored, own_weighed;
  SharedTile<T, D, kRows> scored[kStageCount], weighed[kStageCount];
  float log_sum_exp[kStageCount][kRows], delta[kStageCount][kRows];  // of the other side, when that is the queries
};

static_assert(sizeof(BackwardTiles<__half, 128, 2>) <= 99 << 10, "sm_86 and sm_89 give a block no more shared memory");
static_assert(sizeof(BackwardTiles<__half, 128, 1>) <= 64 << 10, "sm_75 gives a block no more shared memory");

template <class T, int D>
using OwnCopy = TileCopy<T, D, kOwnRows, kThreads>;
template <class T, int D>
using OtherCopy = TileCopy<T, D, kOtherRowsOf<D>, kThreads>;

template <int D>
BERT_DEVICE int stage_of(int first) {
  return first / kOtherRowsOf<D> % kStages;
}

// Makes the other side's tile at `first` ready to read, and starts on the next. The very first has landed already.
template <int D, class Start, class Land>
BERT_DEVICE void turn_to_tile(int first, int length, const Start& start, const Land& land) {
  if (first > 0) {
    leave_stage();
    land();
    await_copies();
  }
  if (first + kOtherRowsOf<D> < length) start(first + kOtherRowsOf<D>);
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

template <class T, int D, bool kDrops>
BERT_DEVICE void flash_forward(const Attention& op) {
  constexpr int kSteps = D / 16;
  constexpr int kOtherRows = kOtherRowsOf<D>;
  constexpr int kBlocksPerTile = kOtherRows / 16;
  const HeadTile tile(op, kOwnRows, D);
  if (tile.first_own >= tile.length) return;
  auto& tiles = shared_tiles<ForwardTiles<T, D, kStages>>();
  OtherCopy<T, D> key_copy, value_copy;
  const auto start = [&](int first) {
    key_copy.start(tiles.keys[stage_of<D>(first)], tile.in<T>(op.qkv.value, 1), first, tile.length);
    value_copy.start(tiles.values[stage_of<D>(first)], tile.in<T>(op.qkv.value, 2), first, tile.length);
  };
  const auto land = [&] {
    key_copy.land(tiles.keys[0]);
    value_copy.land(tiles.values[0]);
  };
  OwnCopy<T, D> query_copy;
  query_copy.start(tiles.queries, tile.in<T>(op.qkv.value), tile.first_own, tile.length);
  start(0);
  query_copy.land(tiles.queries);
  land();
  await_copies();

  const int own_row = 16 * warp_index();
  const int own = tile.first_own + own_row;
  Fragment<Along::row> queries[kSteps];
  unrolled<kSteps>([&](int step) { queries[step] = tiles.queries.as_left(own_row, step); });
  RunningSoftmax softmax;
  Block output[kSteps];
  for (int first = 0; first < tile.length; first += kOtherRows) {
    turn_to_tile<D>(first, tile.length, start, land);
    if (own >= tile.length) continue;
    const int stage = stage_of<D>(first);
    Block scores[kBlocksPerTile];
    unrolled<kSteps * kBlocksPerTile>([&](int n) {
      const int b = n % kBlocksPerTile;
      const int step = n / kBlocksPerTile;
      multiply_add<T>(scores[b], queries[step], tiles.keys[stage].as_right_transposed(16 * b, step));
    });
    if (first + kOtherRows > tile.length) {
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
      const auto weights = to_fragment<T>(scores[b]);
      unrolled<kSteps>(
          [&](int step) { multiply_add<T>(output[step], weights, tiles.values[stage].as_right(16 * b, step)); });
    });
  }
  if (own >= tile.length) return;

  Floats<2> factors;
  unrolled<2>([&](int half) {
    const float total = row_reduce(softmax.total[half], Sum());
    factors[half] = __fdividef(op.dropout.scale, total);
    if (Block::lane_pair() == 0 && own + Block::row(half) < tile.length) {
      tile.per_query(op.log_sum_exp)[own + Block::row(half)] = softmax.top[half] * tile.scale() + __logf(total);
    }
  });
  tiles.queries.write_through(output, factors, own_row, tile.in<T>(op.output.value), tile.first_own, tile.length);
}

// The dot product of a query's output with that output's gradient. The 4 lanes that share the query split its channels.
template <class T, int D>
BERT_DEVICE float find_delta(const Attention& op, const HeadTile& tile, int query) {
  float sum = 0;
  unrolled<D / 32>([&](int n) {
    const int channel = 32 * n + Block::lane_pair() * kGroup;
    const Floats<> output = load_whole(tile.in<T>(op.output.value)[query] + channel);
    const Floats<> grad = load_whole(tile.in<T>(op.output.grad)[query] + channel);
    unrolled<kGroup>([&](int i) { sum += output[i] * grad[i]; });
  });
  return row_reduce(sum, Sum());
}

template <class T, int D, bool kDrops, Owner kOwner>
BERT_DEVICE void flash_backward(const Attention& op, const Tensor& deltas) {
  constexpr bool kQueries = kOwner == Owner::queries;
  constexpr int kSteps = D / 16;
  constexpr int kOtherRows = kOtherRowsOf<D>;
  constexpr bool kOwnInRegisters = D < 128 || (kQueries && !kVolta);  // or else they would spill
  const HeadTile tile(op, kOwnRows, D);
  if (tile.first_own >= tile.length) return;
  auto& tiles = shared_tiles<BackwardTiles<T, D, kStages>>();
  OtherCopy<T, D> scored_copy, weighed_copy;
  // Half of the first threads bring the queries' log_sum_exp, and half their delta.
  Copy<float> number_copy;
  const bool copies_number = !kQueries && (kThreads == 2 * kOtherRows || threadIdx.x < 2 * kOtherRows);
  const bool copies_delta = threadIdx.x >= kOtherRows;
  const int number_row = static_cast<int>(threadIdx.x % kOtherRows);
  const auto number = [&](int stage) { return (copies_delta ? tiles.delta : tiles.log_sum_exp)[stage] + number_row; };
  const auto start = [&](int first) {
    const Side<T> other(op, tile, !kQueries);
    scored_copy.start(tiles.scored[stage_of<D>(first)], other.scored, first, tile.length);
    weighed_copy.start(tiles.weighed[stage_of<D>(first)], other.weighed, first, tile.length);
    if (!copies_number) return;
    const float* source = copies_delta ? tile.per_query(deltas) : tile.per_query(op.log_sum_exp);
    number_copy.start(number(stage_of<D>(first)), source + first + number_row, first + number_row < tile.length);
  };
  const auto land = [&] {
    scored_copy.land(tiles.scored[0]);
    weighed_copy.land(tiles.weighed[0]);
    if (copies_number) number_copy.land(number(0));
  };
  const Side<T> own_side(op, tile, kQueries);
  OwnCopy<T, D> own_scored_copy, own_weighed_copy;
  own_scored_copy.start(tiles.own_scored, own_side.scored, tile.first_own, tile.length);
  own_weighed_copy.start(tiles.own_weighed, own_side.weighed, tile.first_own, tile.length);
  start(0);
  own_scored_copy.land(tiles.own_scored);
  own_weighed_copy.land(tiles.own_weighed);
  land();

  const int own_row = 16 * warp_index();
  const int own = tile.first_own + own_row;
  Floats<2> own_log_sum_exp;
  Floats<2> own_delta;  // divided by dropout's scale, which is left for the end
  if constexpr (kQueries) {
    unrolled<2>([&](int half) {
      const int query = min(own + Block::row(half), tile.length - 1);
      own_log_sum_exp[half] = tile.per_query(op.log_sum_exp)[query];
      own_delta[half] = find_delta<T, D>(op, tile, query) * reciprocal_fast(op.dropout.scale);
      if (Block::lane_pair() == 0 && query == own + Block::row(half)) tile.per_query(deltas)[query] = own_delta[half];
    });
  }
  await_copies();
  Fragment<Along::row> own_scored[kSteps];
  Fragment<Along::row> own_weighed[kSteps];
  const auto read_own = [&](int step) {
    own_scored[step] = tiles.own_scored.as_left(own_row, step);
    own_weighed[step] = tiles.own_weighed.as_left(own_row, step);
  };
  if constexpr (kOwnInRegisters) unrolled<kSteps>(read_own);

  Block scored_grad[kSteps];
  Block value_grad[kSteps];
  for (int first = 0; first < tile.length; first += kOtherRows) {
    turn_to_tile<D>(first, tile.length, start, land);
    if (own >= tile.length) continue;
    const int stage = stage_of<D>(first);
#pragma unroll 1
    for (int row = 0; row < min(kOtherRows, tile.length - first); row += 16) {
      Block weights;
      Block grads;
      unrolled<kSteps>([&](int step) {
        if constexpr (!kOwnInRegisters) read_own(step);
        multiply_add<T>(weights, own_scored[step], tiles.scored[stage].as_right_transposed(row, step));
        multiply_add<T>(grads, own_weighed[step], tiles.weighed[stage].as_right_transposed(row, step));
      });
      // A key past the end scores 0, which would overflow beside real scores that are far below it, so it is masked.
      // Queries past the end need no mask: all that was loaded for them is 0.
      if (kQueries && first + row + 16 > tile.length) mask_scores(weights, first + row, tile.length);
      const auto of_query = [&](const Floats<2>& if_own, const float* if_other, int i) {
        return kQueries ? if_own[Block::row_half(i)] : of_column(if_other + row, i);
      };
      softmax_backward<kDrops, kOwner>(
          weights, grads, op, tile, own, first + row,
          [&](int i) { return of_query(own_log_sum_exp, tiles.log_sum_exp[stage], i) * kLog2E; },
          [&](int i) { return of_query(own_delta, tiles.delta[stage], i); });
      const auto score_grads = to_fragment<T>(grads);
      const auto value_weights = to_fragment<T>(weights);
      unrolled<kSteps>([&](int step) {
        multiply_add<T>(scored_grad[step], score_grads, tiles.scored[stage].as_right(row, step));
        if constexpr (!kQueries)
          multiply_add<T>(value_grad[step], value_weights, tiles.weighed[stage].as_right(row, step));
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

// Grid: a block for each sequence, head and tile of 64 queries. Block: 4 warps. A warp owns 16 queries, and a thread
// owns 8 values of each of the warp's 16 x 16 blocks, as Block describes.
//
// The trap is never reached: has_tensor_core_attention() keeps this from a card that lacks its instructions.
template <class T, int D, bool kDrops>
__global__ __launch_bounds__(kThreads, kResidentBlocks<D>) void flash_attend(Attention op) {
  if constexpr (kGeneration >= kFirstGenerationFor<T>) {
    flash_forward<T, D, kDrops>(op);
  } else {
    __trap();
  }
}

// Grid and block: as in flash_attend(). A warp owns 16 queries or 16 keys, as kOwner says, and keeps their gradients in
// its registers until the end.
template <class T, int D, bool kDrops, Owner kOwner>
__global__ __launch_bounds__(kThreads, kResidentBlocks<D>) void flash_attend_backward(Attention op, Tensor deltas) {
  if constexpr (kGeneration >= kFirstGenerationFor<T>) {
    flash_backward<T, D, kDrops, kOwner>(op, deltas);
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
  dispatch_shape(op, context, [&](auto tag, auto size, auto drops) {
    using T = typename decltype(tag)::type;
    constexpr int D = decltype(size)::value;
    const Grid grid(HeadTile::blocks(op, kOwnRows), 1, kThreads, bytes_of_tiles<ForwardTiles, T, D>(context));
    launch(flash_attend<T, D, decltype(drops)::value>, grid, context, op);
  });
}

void tensor_core_backward(const Attention& op, const Tensor& deltas, const Context& context) {
  dispatch_shape(op, context, [&](auto tag, auto size, auto drops) {
    using T = typename decltype(tag)::type;
    constexpr int D = decltype(size)::value;
    constexpr bool kDrops = decltype(drops)::value;
    const Grid grid(HeadTile::blocks(op, kOwnRows), 1, kThreads, bytes_of_tiles<BackwardTiles, T, D>(context));
    launch(flash_attend_backward<T, D, kDrops, Owner::queries>, grid, context, op, deltas);
    launch(flash_attend_backward<T, D, kDrops, Owner::keys>, grid, context, op, deltas);
  });
}

}  // namespace bert::cuda
