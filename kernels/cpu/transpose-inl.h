// Transposes a matrix of 32-bit values, which may be floats or pairs of bf16.
#if defined(BERT_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BERT_TRANSPOSE_INL_H
#undef BERT_TRANSPOSE_INL_H
#else
#define BERT_TRANSPOSE_INL_H
#endif

#include <cstring>

#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR
// Each block of four lanes comes from four rows below the block before it.
template <class D>
HWY_INLINE hn::Vec<D> load_blocks(D d, const float* from, int64_t stride) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::LoadU(d, from);
  } else {
    const hn::Half<D> half;
    const float* upper = from + static_cast<int64_t>(hn::MaxLanes(half)) * stride;
    return hn::Combine(d, load_blocks(half, upper, stride), load_blocks(half, from, stride));
  }
}

// kLanes rows by four columns.
HWY_INLINE void transpose_four_columns(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
  const Wide d;
  const auto row = [&](int64_t index) HWY_ATTR { return load_blocks(d, from + index * from_stride, from_stride); };
  const auto even_low = hn::InterleaveLower(d, row(0), row(2));
  const auto odd_low = hn::InterleaveLower(d, row(1), row(3));
  const auto even_high = hn::InterleaveUpper(d, row(0), row(2));
  const auto odd_high = hn::InterleaveUpper(d, row(1), row(3));
  hn::StoreU(hn::InterleaveLower(d, even_low, odd_low), d, to);
  hn::StoreU(hn::InterleaveUpper(d, even_low, odd_low), d, to + to_stride);
  hn::StoreU(hn::InterleaveLower(d, even_high, odd_high), d, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(d, even_high, odd_high), d, to + 3 * to_stride);
}
#endif

// to[columns, padded_rows] = from[rows, columns]^T, padded with zeros.
HWY_INLINE void transpose(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
                          int64_t to_stride, int64_t padded_rows) {
  for (int64_t first = 0; first < padded_rows; first += kLanes) {
    int64_t column = 0;
#if HWY_TARGET != HWY_SCALAR
    for (; first + kLanes <= rows && column + 4 <= columns; column += 4) {
      transpose_four_columns(from + first * from_stride + column, from_stride, to + column * to_stride + first,
                             to_stride);
    }
#endif
    const int64_t end = std::min(first + kLanes, padded_rows);
    for (; column < columns; ++column) {
      float* line = to + column * to_stride;
      for (int64_t row = first; row < end; ++row) line[row] = row < rows ? from[row * from_stride + column] : 0.0F;
    }
  }
}

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
