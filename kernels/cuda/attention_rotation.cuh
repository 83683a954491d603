// Rotary positions. Forward turns each tile's Q and K once, in place, as the first job of a relay. The loops over
// scores then read them as they would without a rotation, in both passes, so its cost per token does not grow with the
// length.
#pragma once

#include "kernels/cuda/attention_relay.cuh"
#include "kernels/cuda/tensor_core.cuh"

namespace bert::cuda {

BERT_DEVICE void rotate(float& first, float& second, float cosine, float sine) {
  const float turned = fmaf(first, cosine, -(second * sine));
  second = fmaf(second, cosine, first * sine);
  first = turned;
}

// Turns a tile's Q and K in place. A thread takes a group from each half of a head, in every few rows.
template <class T, int D, int kRows, int kThreads>
BERT_DEVICE void rotate_tile(const Attention& op, const HeadTile& tile) {
  constexpr int kHalf = D / 2;
  constexpr int kThreadsPerRow = kHalf / kGroup;
  constexpr int kRowsAtOnce = kThreads / kThreadsPerRow;
  constexpr int kTurns = kRows / kRowsAtOnce;
  const int channel = static_cast<int>(threadIdx.x % kThreadsPerRow) * kGroup;
  const auto row = [&](int turn) {
    return tile.first_own + static_cast<int>(threadIdx.x / kThreadsPerRow) + turn * kRowsAtOnce;
  };
  const auto place = [&](int turn, int part) { return tile.in<T>(op.qkv.value, part).at(row(turn), channel); };

  // All loads come first, so that the block waits for memory once.
  FetchedPair<T> given[kTurns][2];  // Q, then K
  Floats<> angles[kTurns][2];       // cosines, then sines, in the paired form
  unrolled<kTurns * 2>([&](int n) {
    const int turn = n / 2;
    const int part = n % 2;
    if (row(turn) >= tile.length) return;
    given[turn][part] = {fetch_whole(place(turn, part)), fetch_whole(place(turn, part) + kHalf)};
    const float* group = op.rotation.row<float>(row(turn)) + part * kHalf + channel;
    unrolled<2>([&](int half) {
      const Floats<4> four = load_whole<4>(group + paired_offset(half));
      unrolled<4>([&](int i) { angles[turn][part][4 * half + i] = four[i]; });
    });
  });
  unrolled<kTurns>([&](int turn) {
    const Floats<> cosines = swap_halves(angles[turn][0]);
    const Floats<> sines = swap_halves(angles[turn][1]);
    if (row(turn) >= tile.length) return;
    unrolled<2>([&](int part) {
      Floats<> first = given[turn][part].first.widen();
      Floats<> second = given[turn][part].second.widen();
      unrolled<kGroup>([&](int i) { rotate(first[i], second[i], cosines[i], sines[i]); });
      store_whole(place(turn, part), first);
      store_whole(place(turn, part) + kHalf, second);
    });
  });
}

// Of 16 numbers, those for this lane's four columns of a block. Two lanes each load 16 bytes, and swap half of them.
BERT_DEVICE Floats<4> load_for_columns(const float* numbers) {
  const bool odd = Block::lane_pair() % 2 != 0;
  Floats<4> four = load_whole<4>(numbers + Block::lane_pair() / 2 * 4 + (odd ? 8 : 0));
  unrolled<2>([&](int i) {
    const float received = from_other_lane(odd ? four[i] : four[2 + i], kVolta ? 2 : 1);
    four[i] = odd ? received : four[i];
    four[2 + i] = odd ? four[2 + i] : received;
  });
  return four;
}

// Turns back the gradients of a warp's 16 rows, from the position `own` on. A lane holds both channels of each pair.
template <int kSteps>
BERT_DEVICE void rotate_back(Block (&grads)[kSteps], const Tensor& rotation, int own, int length) {
  constexpr int kHalfSteps = kSteps / 2;
  unrolled<2>([&](int half) {
    const float* angles = rotation.row<float>(min(own + Block::row(half), length - 1));
    unrolled<kHalfSteps>([&](int step) {
      const Floats<4> cosines = load_for_columns(angles + 16 * step);
      const Floats<4> sines = load_for_columns(angles + 16 * (kHalfSteps + step));
      unrolled<4>([&](int column) {
        const int i = column / 2 * 4 + 2 * half + column % 2;
        rotate(grads[step][i], grads[kHalfSteps + step][i], cosines[column], -sines[column]);
      });
    });
  });
}

}  // namespace bert::cuda
