// What attention's tensor-core kernels share: the arithmetic on a block of scores, and the choice of a kernel.
#pragma once

#include "kernels/cuda/draws.cuh"
#include "kernels/cuda/tile_copy.cuh"

namespace bert::cuda {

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
    const uint32_t own_pair = own / 2 + Block::lane_row();
    const uint32_t other_pair = other / 2 + Block::lane_pair() * 2 + odd;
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

// `numbers` has an entry for each column of a block. Returns the entry for the column of this lane's value i.
BERT_DEVICE float of_column(const float* numbers, int i) {
  const float2 pair = *reinterpret_cast<const float2*>(numbers + Block::column(i & ~1));
  return i % 2 == 0 ? pair.x : pair.y;
}

// Turns the scores at (own, other) into the weights that dropout keeps, and the weights' gradient into the scores'.
// Dropout's scale is left for the end, so delta(i) is divided by it. log2_sum_exp(i) is to the base 2.
template <bool kDrops, Owner kOwner, class Log2SumExp, class Delta>
BERT_DEVICE void softmax_backward(Block& scores, Block& grads, const Attention& op, const HeadTile& tile, int own,
                                  int other, const Log2SumExp& log2_sum_exp, const Delta& delta) {
  Block weights;
  unrolled<8>([&](int i) { weights[i] = exp2_fast(fmaf(scores[i], tile.scale() * kLog2E, -log2_sum_exp(i))); });
  scores = weights;
  if constexpr (kDrops) {
    decide_dropout<kOwner>(op.dropout, tile.stream, own, other,
                           [&](int i, bool kept) { scores[i] = kept ? weights[i] : 0.0F; });
  }
  unrolled<8>([&](int i) { grads[i] = scores[i] * grads[i] - weights[i] * delta(i); });
}

// Calls body(type tag, head size), both as constants, if the card's tensor cores have kernels for them.
template <class Body>
void dispatch_heads(DType dtype, int64_t head_size, const Context& context, const Body& body) {
  dispatch(dtype, [&](auto tag) {
    using T = typename decltype(tag)::type;
    if constexpr (!std::is_same_v<T, float>) {
      if (context.code_generation < kFirstGenerationFor<T>) return;
      if (head_size == 32) body(tag, std::integral_constant<int, 32>());
      if (head_size == 64) body(tag, std::integral_constant<int, 64>());
      if (head_size == 128) body(tag, std::integral_constant<int, 128>());
    }
  });
}

// Like dispatch_heads(), with a third constant that says whether dropout is on. With no branch around the random draws,
// the compiler can schedule them between the products.
template <class Body>
void dispatch_shape(const Attention& op, const Context& context, const Body& body) {
  dispatch_heads(op.qkv.value.dtype, head_size_of(op), context, [&](auto tag, auto size) {
    op.dropout.active() ? body(tag, size, std::true_type()) : body(tag, size, std::false_type());
  });
}

// The shared memory that a launch must ask for. The tiles' layout depends on the card.
template <template <class, int, int> class Tiles, class T, int D>
int bytes_of_tiles(const Context& context) {
  return stages_on(context.code_generation) == 2 ? sizeof(Tiles<T, D, 2>) : sizeof(Tiles<T, D, 1>);
}

}  // namespace bert::cuda
