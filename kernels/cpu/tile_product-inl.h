// Small matrix products on one thread, for attention. At these sizes a library spends its time repacking operands.
#if defined(BERT_TILE_PRODUCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BERT_TILE_PRODUCT_INL_H
#undef BERT_TILE_PRODUCT_INL_H
#else
#define BERT_TILE_PRODUCT_INL_H
#endif

#include "kernels/cpu/vectors-inl.h"
#include "kernels/ops.h"

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

// A matrix in working space. Only the left operand of a product may have a column step other than 1.
struct Tile {
  float* data;
  int64_t row_step;
  int64_t column_step = 1;

  float* row(int64_t index) const { return data + index * row_step; }
  Tile from(int64_t first_row, int64_t first_column = 0) const {
    return {row(first_row) + first_column * column_step, row_step, column_step};
  }
  Tile transposed() const { return {data, column_step, row_step}; }
};

// A block of the result that stays in registers throughout.
template <int kRows, int kVectors>
HWY_INLINE void multiply_block(Tile a, Tile b, Tile c, int64_t depth, Write write) {
  const Wide d;
  hn::Vec<Wide> sums[kRows][kVectors];
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) {
    const float* at = c.row(i / kVectors) + i % kVectors * kLanes;
    sums[i / kVectors][i % kVectors] = write == Write::accumulate ? hn::LoadU(d, at) : hn::Zero(d);
  }
  for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      const auto left = hn::Set(d, a.row(i)[k * a.column_step]);
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::MulAdd(left, hn::LoadU(d, b.row(k) + j * kLanes), sums[i][j]);
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) {
    hn::StoreU(sums[i / kVectors][i % kVectors], d, c.row(i / kVectors) + i % kVectors * kLanes);
  }
}

template <int kVectors>
HWY_NOINLINE void multiply_columns(Tile a, Tile b, Tile c, int64_t rows, int64_t depth, Write write) {
  int64_t row = 0;
  for (; row + 6 <= rows; row += 6) multiply_block<6, kVectors>(a.from(row), b, c.from(row), depth, write);
  for (; row + 2 <= rows; row += 2) multiply_block<2, kVectors>(a.from(row), b, c.from(row), depth, write);
  if (row < rows) multiply_block<1, kVectors>(a.from(row), b, c.from(row), depth, write);
}

// c[rows, columns] (+)= a[rows, depth] * b[depth, columns], where `columns` is a multiple of 16.
HWY_INLINE void multiply(Tile a, Tile b, Tile c, int64_t rows, int64_t columns, int64_t depth, Write write) {
  int64_t at = 0;
  if constexpr (kLanes == 16) {  // AVX-512 has the 32 registers that a 6 x 4 block needs
    for (; at + 4 * kLanes <= columns; at += 4 * kLanes) {
      multiply_columns<4>(a, b.from(0, at), c.from(0, at), rows, depth, write);
    }
  }
  for (; at + 2 * kLanes <= columns; at += 2 * kLanes) {
    multiply_columns<2>(a, b.from(0, at), c.from(0, at), rows, depth, write);
  }
  if (at < columns) multiply_columns<1>(a, b.from(0, at), c.from(0, at), rows, depth, write);
}

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
