// Flash attention's backward pass.
#include "kernels/cuda/attention_flash.cuh"

namespace bert::cuda {
namespace {

using namespace flash;

template <class T, int D, int kStageCount>
struct BackwardTiles {
  static constexpr int kRows = kOtherRowsOf<D, kStageCount>;

  SharedTile<T, D, kOwnRows> own_scored, own_weighed;
  SharedTile<T, D, kRows> scored[kStageCount], weighed[kStageCount];
  float log_sum_exp[kStageCount][kRows], delta[kStageCount][kRows];  // of the other side, when that is the queries
};

static_assert(sizeof(BackwardTiles<__half, 128, 2>) <= 99 << 10, "sm_86 and sm_89 give a block no more shared memory");
static_assert(sizeof(BackwardTiles<__half, 128, 1>) <= 64 << 10, "sm_75 gives a block no more shared memory");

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

// Which gradients a walk over the other side finds: that of the own Q or K, that of V, or both.
enum class Finds { scored, values, both };

// The relay is for the positional variant alone.
template <class T, int D, Variant kVariant, Owner kOwner,
          Finds kFinds = kOwner == Owner::queries ? Finds::scored : Finds::both>
BERT_DEVICE void flash_backward(const Attention& op, const HeadTile& tile, Span seen, const Tensor& deltas,
                                const Relay& relay) {
  constexpr bool kPositional = kVariant == Variant::positional;
  constexpr bool kQueries = kOwner == Owner::queries;
  constexpr int kSteps = D / 16;
  constexpr int kOtherRows = kOtherRowsOf<D>;
  // Registers would spill if these two always held.
  constexpr bool kOwnInRegisters = D < 128 || (kQueries && !kVolta);
  constexpr bool kHasClearLoop = D < 128 && kPositional;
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
    scored_copy.start(tiles.scored[stage_of<D>(first)], other.scored, first, seen.end);
    weighed_copy.start(tiles.weighed[stage_of<D>(first)], other.weighed, first, seen.end);
    if (!copies_number) return;
    const float* source = copies_delta ? tile.per_query(deltas) : tile.per_query(op.log_sum_exp);
    number_copy.start(number(stage_of<D>(first)), source + first + number_row, first + number_row < seen.end);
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
  start(seen.first);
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
  if constexpr (kPositional && kQueries) relay.hand_over(tile);
  Fragment<Along::row> own_scored[kSteps];
  Fragment<Along::row> own_weighed[kSteps];
  const auto read_own = [&](int step) {
    own_scored[step] = tiles.own_scored.as_left(own_row, step);
    own_weighed[step] = tiles.own_weighed.as_left(own_row, step);
  };
  if constexpr (kOwnInRegisters) unrolled<kSteps>(read_own);

  Block scored_grad[kSteps];
  Block value_grad[kSteps];
  const auto take_block = [&](int first, int row, bool is_clear) {
    const int stage = stage_of<D>(first);
    Block weights;
    Block grads;
    unrolled<kSteps>([&](int step) {
      if constexpr (!kOwnInRegisters) read_own(step);
      multiply_add<T>(weights, own_scored[step], tiles.scored[stage].as_right_transposed(row, step));
      if constexpr (kFinds != Finds::values)
        multiply_add<T>(grads, own_weighed[step], tiles.weighed[stage].as_right_transposed(row, step));
    });
    // A key past the end scores 0, which would overflow beside real scores that are far below it, so it is masked.
    // Queries past the end need no mask: all that was loaded for them is 0.
    if (!is_clear && kQueries && first + row + 16 > tile.length) mask_past_end(weights, first + row, tile.length);
    if (!is_clear && kPositional) mask_out_of_reach(weights, own, first + row, op.reach);
    const auto of_query = [&](const Floats<2>& if_own, const float* if_other, int i) {
      return kQueries ? if_own[Block::row_half(i)] : of_column(if_other + row, i);
    };
    const auto log2_sum_exp = [&](int i) { return of_query(own_log_sum_exp, tiles.log_sum_exp[stage], i) * kLog2E; };
    const auto delta = [&](int i) { return of_query(own_delta, tiles.delta[stage], i); };
    if (kPositional ? !is_clear && op.dropout.active() : kVariant == Variant::dropout) {
      softmax_backward<true, kOwner>(weights, grads, op, tile, own, first + row, log2_sum_exp, delta);
    } else {
      softmax_backward<false, kOwner>(weights, grads, op, tile, own, first + row, log2_sum_exp, delta);
    }
    const auto score_grads = to_fragment<T>(grads);
    const auto value_weights = to_fragment<T>(weights);
    unrolled<kSteps>([&](int step) {
      if constexpr (kFinds != Finds::values)
        multiply_add<T>(scored_grad[step], score_grads, tiles.scored[stage].as_right(row, step));
      if constexpr (kFinds != Finds::scored)
        multiply_add<T>(value_grad[step], value_weights, tiles.weighed[stage].as_right(row, step));
    });
  };
  for (int first = seen.first; first < seen.end; first += kOtherRows) {
    turn_to_tile<D>(first, seen, start, land);
    if (own >= tile.length) continue;
    if (kHasClearLoop && is_clear_tile<D>(own, first, op, tile)) {
#pragma unroll 1
      for (int row = 0; row < kOtherRows; row += 16) take_block(first, row, true);
      continue;
    }
    const Span mine = blocks_seen_by<kVariant>(own, 16, op, tile);
#pragma unroll 1
    for (int row = kPositional ? max(0, mine.first - first) : 0; row < min(kOtherRows, mine.end - first); row += 16) {
      take_block(first, row, false);
    }
  }
  if (own >= tile.length) return;
  if constexpr (kFinds != Finds::values) {
    if (kPositional && op.rotation.present()) rotate_back(scored_grad, op.rotation, own, tile.length);
    const float factor = tile.scale() * op.dropout.scale;
    tiles.own_scored.write_through(scored_grad, {{factor, factor}}, own_row, tile.in<T>(op.qkv.grad, kQueries ? 0 : 1),
                                   tile.first_own, tile.length);
  }
  if constexpr (kFinds != Finds::scored) {
    tiles.own_weighed.write_through(value_grad, {{op.dropout.scale, op.dropout.scale}}, own_row,
                                    tile.in<T>(op.qkv.grad, 2), tile.first_own, tile.length);
  }
}

// Grid: a block for each tile of 64 rows. Block: 4 warps. A warp owns 16 queries or 16 keys, as kOwner says, and keeps
// their gradients in its registers until the end.
template <class T, int D, bool kDrops, Owner kOwner>
__global__ __launch_bounds__(kThreads, kResidentBlocks<D>) void flash_attend_backward(Attention op, TileGrid grid,
                                                                                      Tensor deltas) {
  if constexpr (kGeneration >= kFirstGenerationFor<T>) {
    const HeadTile tile(op, grid, blockIdx.x, kOwnRows, D);
    if (tile.is_past_end()) return;
    flash_backward<T, D, kDrops ? Variant::dropout : Variant::plain, kOwner>(op, tile, {0, tile.length}, deltas,
                                                                             Relay());
  } else {
    __trap();
  }
}

// Grid: a block for each tile, and the relay's few more. Block: as in flash_attend_backward(). A block owns the queries
// of a tile further on, and then its own tile's keys. Both read the same rows at about the same time, so the second
// finds them in the cache, where a second launch would fetch them from memory again.
template <class T, int D>
__global__ __launch_bounds__(kThreads,
                             kResidentBlocks<D>) void flash_attend_backward_positional(Attention op, TileGrid grid,
                                                                                       Tensor deltas, Relay relay) {
  if constexpr (kGeneration >= kFirstGenerationFor<T>) {
    constexpr Variant kVariant = Variant::positional;
    const int number = relay.lead(op, grid, kOwnRows, D, &shared_tiles<int>(), [&](const HeadTile& ahead) {
      const Span seen = blocks_seen_by<kVariant>(ahead.first_own, kOwnRows, op, ahead);
      flash_backward<T, D, kVariant, Owner::queries>(op, ahead, seen, deltas, relay);
    });
    if (number < 0) return;
    const HeadTile tile(op, grid, number, kOwnRows, D);
    if (tile.is_past_end()) return;
    const Span seen = blocks_seen_by<kVariant>(tile.first_own, kOwnRows, op, tile);
    relay.await(tile, seen, kOwnRows);
    if constexpr (D < 128 || kCopiesDirectly) {
      flash_backward<T, D, kVariant, Owner::keys>(op, tile, seen, deltas, relay);
    } else {
      // Where the next tile waits in registers, there are too few left for both gradients at once.
      flash_backward<T, D, kVariant, Owner::keys, Finds::scored>(op, tile, seen, deltas, relay);
      __syncthreads();
      flash_backward<T, D, kVariant, Owner::keys, Finds::values>(op, tile, seen, deltas, relay);
    }
  } else {
    __trap();
  }
}

}  // namespace

void tensor_core_backward(const Attention& op, const Tensor& deltas, const Context& context) {
  const TileGrid tiles = TileGrid::of(op, kOwnRows);
  const Relay relay = uses_positions(op) ? Relay::prepare(op, kOwnRows, deltas.bytes(), context) : Relay();
  dispatch_shape(op, context, [&](auto tag, auto size, auto drops) {
    using T = typename decltype(tag)::type;
    constexpr int D = decltype(size)::value;
    constexpr bool kDrops = decltype(drops)::value;
    const Grid grid(tiles.count + relay.lag, 1, kThreads, bytes_of_tiles<BackwardTiles, T, D>(context));
    if (uses_positions(op))
      return launch(flash_attend_backward_positional<T, D>, grid, context, op, tiles, deltas, relay);
    launch(flash_attend_backward<T, D, kDrops, Owner::queries>, grid, context, op, tiles, deltas);
    launch(flash_attend_backward<T, D, kDrops, Owner::keys>, grid, context, op, tiles, deltas);
  });
}

}  // namespace bert::cuda
