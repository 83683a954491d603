// Flash attention on tensor cores, for 16-bit types and head sizes 32, 64 and 128: what its two passes share. A block
// owns 64 rows of one side, and loads the other side's next tile while it works on this one. The scores never leave the
// registers, so the memory used grows with the length and not with its square.
#pragma once

#include "kernels/cuda/attention_rotation.cuh"
#include "kernels/cuda/attention_tensor_core.cuh"

namespace bert::cuda::flash {

// The kernels for a window or a rotation are apart, so that other models pay for neither. To keep them few, they ask
// whether dropout is on as they run.
enum class Variant { plain, dropout, positional };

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

template <class T, int D>
using OwnCopy = TileCopy<T, D, kOwnRows, kThreads>;
template <class T, int D>
using OtherCopy = TileCopy<T, D, kOtherRowsOf<D>, kThreads>;

template <int D>
BERT_DEVICE int stage_of(int first) {
  return first / kOtherRowsOf<D> % kStages;
}

// The other side's rows that these own rows see. They start at a multiple of 16, as dropout's draws do.
template <Variant kVariant>
BERT_DEVICE Span blocks_seen_by(int first, int rows, const Attention& op, const HeadTile& tile) {
  if (kVariant != Variant::positional) return {0, tile.length};
  const Span seen = tile.seen_by(first, rows, op.reach);
  return {seen.first & ~15, seen.end};
}

// Whether a warp's 16 rows need neither a mask nor dropout for the other side's tile at `first`.
template <int D>
BERT_DEVICE bool is_clear_tile(int own, int first, const Attention& op, const HeadTile& tile) {
  const int last = first + kOtherRowsOf<D> - 1;
  return max(own + 15 - first, last - own) <= op.reach && last < tile.length && !op.dropout.active();
}

// Makes the other side's tile at `first` ready to read, and starts on the next. The very first has landed already.
template <int D, class Start, class Land>
BERT_DEVICE void turn_to_tile(int first, Span seen, const Start& start, const Land& land) {
  if (first > seen.first) {
    leave_stage();
    land();
    await_copies();
  }
  if (first + kOtherRowsOf<D> < seen.end) start(first + kOtherRowsOf<D>);
}

// Columns past the sequence's end get a weight of 0.
BERT_DEVICE void mask_past_end(Block& scores, int first_column, int length) {
  unrolled<8>([&](int i) { scores[i] = first_column + Block::column(i) < length ? scores[i] : -INFINITY; });
}

// So do those out of reach, in the block at (own, other).
BERT_DEVICE void mask_out_of_reach(Block& scores, int own, int other, int reach) {
  if (abs(other - own) + 15 <= reach) return;
  const int lane_distance = other - own + 2 * Block::lane_pair() - Block::lane_row();
  unrolled<8>([&](int i) {
    const int distance = lane_distance + i % 2 + 8 * (Block::column_half(i) - Block::row_half(i));
    scores[i] = is_within(distance, reach) ? scores[i] : -INFINITY;
  });
}

}  // namespace bert::cuda::flash
