// Moves one head's values between attention's tensors and a thread's working space. The rotation is done on the way.
#if defined(BERT_ATTENTION_HEAD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BERT_ATTENTION_HEAD_INL_H
#undef BERT_ATTENTION_HEAD_INL_H
#else
#define BERT_ATTENTION_HEAD_INL_H
#endif

#include <cmath>

#include "kernels/cpu/storage-inl.h"
#include "kernels/cpu/tile_product-inl.h"

#ifndef BERT_ATTENTION_POSITIONS
#define BERT_ATTENTION_POSITIONS
namespace bert::cpu {

constexpr int64_t kKeyBlock = 256;

// A run of positions in a sequence.
struct Positions {
  int64_t first, end;

  int64_t count() const { return end - first; }
  bool overlaps(Positions other) const { return first < other.end && other.first < end; }
};

}  // namespace bert::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

// Which third of the QKV tensor. A tensor that has only one part, such as the output, is `whole`.
enum class Third { whole, queries, keys, values };

// Where one sequence's head lies in the op's tensors.
struct Head {
  Head(const Attention& op, int64_t task)
      : index(task % op.heads),
        size(op.output.value.cols / op.heads),
        first_row(op.offsets.as<int32_t>()[task / op.heads]),
        length(op.offsets.as<int32_t>()[task / op.heads + 1] - first_row),
        scale(1 / std::sqrt(static_cast<float>(size))),
        stream(op.dropout.head_stream(op.sequence_keys.as<uint64_t>()[task / op.heads], index)),
        log_sum_exp(op.log_sum_exp.row<float>(index) + first_row),
        hidden(op.output.value.cols),
        rotation(op.rotation) {}

  template <class T>
  T* at(const Tensor& tensor, Third part, int64_t position) const {
    const int64_t third = part == Third::keys ? 1 : part == Third::values ? 2 : 0;
    return tensor.row<T>(first_row + position) + third * hidden + index * size;
  }

  // Copies into the first rows of a tile, which are padded with zeros. Queries are scaled, and they and keys are
  // turned.
  HWY_INLINE void read(const Tensor& tensor, Third part, Positions positions, Tile tile) const {
    with_type(tensor.dtype, [&]<class T>(T) HWY_ATTR {
      for (int64_t position = positions.first; position < positions.end; ++position) {
        if (position + kRowsAhead < length) prefetch</*kToWrite=*/false>(at<T>(tensor, part, position + kRowsAhead));
        float* row = tile.row(position - positions.first);
        move(at<T>(tensor, part, position), part, position, 1, row);
        std::fill(row + size, row + tile.row_step, 0.0F);
      }
    });
  }

  // The same the other way, for gradients, which are turned back.
  HWY_INLINE void write(Tile tile, Third part, Positions positions, const Tensor& tensor) const {
    with_type(tensor.dtype, [&]<class T>(T) HWY_ATTR {
      for (int64_t position = positions.first; position < positions.end; ++position) {
        if (position + kRowsAhead < length) prefetch</*kToWrite=*/true>(at<T>(tensor, part, position + kRowsAhead));
        move(tile.row(position - positions.first), part, position, -1, at<T>(tensor, part, position));
      }
    });
  }

  // A head is made of short pieces of long rows, a pattern that the processor does not fetch ahead. So while a thread
  // works on one token, it asks for that token's pieces of the head that it will probably take next.
  HWY_INLINE void prefetch_next_head(const Tensor& tensor, int64_t position) const {
    if ((index + 1) * size == hidden) return;
    with_type(tensor.dtype, [&]<class T>(T) HWY_ATTR {
      for (int64_t column = size; column < tensor.cols; column += hidden) {
        prefetch</*kToWrite=*/false>(at<T>(tensor, Third::whole, position) + column);
      }
    });
  }

  int64_t index, size, first_row, length;
  float scale;
  uint64_t stream;
  float* log_sum_exp;
  int64_t hidden;
  Tensor rotation;

 private:
  static constexpr int64_t kRowsAhead = 8;

  template <bool kToWrite, class T>
  HWY_INLINE void prefetch(const T* piece) const {
    for (int64_t i = 0; i < size; i += 64 / sizeof(T))
      __builtin_prefetch(piece + i, kToWrite ? 1 : 0, /*second-level cache*/ 2);
  }

  template <class From, class To>
  HWY_INLINE void move(const From* from, Third part, int64_t position, float direction, To* to) const {
    const float factor = part == Third::queries ? scale : 1;
    if (!rotation.present() || (part != Third::queries && part != Third::keys)) {
      return for_each_vector(
          size, [=](auto d, int64_t i) HWY_ATTR { store(hn::Mul(load(d, from + i), hn::Set(d, factor)), d, to + i); });
    }
    const int64_t half = size / 2;
    const float* turn = rotation.row<float>(position);
    for_each_vector(half, [&](auto d, int64_t i) HWY_ATTR {
      const auto cosine = hn::Mul(hn::LoadU(d, turn + i), hn::Set(d, factor));
      const auto sine = hn::Mul(hn::LoadU(d, turn + half + i), hn::Set(d, factor * direction));
      const auto a = load(d, from + i);
      const auto b = load(d, from + half + i);
      store(hn::NegMulAdd(b, sine, hn::Mul(a, cosine)), d, to + i);
      store(hn::MulAdd(a, sine, hn::Mul(b, cosine)), d, to + half + i);
    });
  }
};

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
