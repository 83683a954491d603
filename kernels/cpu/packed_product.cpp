// The threads take parts of the result as they become free. Each packs its own operands, which means that it copies
// them into the order in which they will be read, so threads never wait for each other.
//
// A block of the right factor stays in the L2 cache. One strip of the left factor after another is held in L1, and is
// multiplied by the whole block.
#include "kernels/cpu/packed_product.h"

#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "core/errors.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/packed_product.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors-inl.h"

#ifndef BERT_PACKED_PRODUCT_SIZES
#define BERT_PACKED_PRODUCT_SIZES
namespace bert::cpu {

constexpr int64_t kStripRows = 6;  // by two vectors, this fills 12 of the 16 registers
constexpr int64_t kPanelColumns = 16;
constexpr int64_t kBlockDepth = 256;
constexpr int64_t kBlockColumns = 256;
constexpr int64_t kBlockFloats = kBlockDepth * kBlockColumns;
constexpr int64_t kMostPackedRows = 64 * kStripRows;  // of a transposed left factor
constexpr int64_t kFloatsPerThread = kBlockFloats + (kMostPackedRows + kStripRows) * kBlockDepth;

}  // namespace bert::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX2

constexpr int64_t kStripStride = kBlockDepth + kPanelColumns;  // no power of two, so that the rows share no cache sets

// Packs `width` columns as panels of [depth, kWidth], padded with zeros.
template <int64_t kWidth>
void pack_panels(const float* source, int64_t stride, int64_t depth, int64_t width, float* panels) {
  constexpr int64_t kBand = 8;  // rows that are read side by side while the next ones are fetched
  for (int64_t band = 0; band < depth; band += kBand) {
    for (int64_t column = 0; column < width; column += kWidth) {
      for (int64_t k = band; k < std::min(depth, band + kBand); ++k) {
        const float* from = source + k * stride + column;
        float* to = panels + column * depth + k * kWidth;
        __builtin_prefetch(from + kBand * stride);
        if (column + kWidth <= width) {
          std::memcpy(to, from, kWidth * sizeof(float));
        } else {
          std::fill(std::copy_n(from, width - column, to), to + kWidth, 0.0F);
        }
      }
    }
  }
}

HWY_INLINE void transpose_four_by_four(const float* from, int64_t stride, float* to) {
  const hn::FixedTag<float, 4> d;
  const auto row = [&](int64_t index) HWY_ATTR { return hn::LoadU(d, from + index * stride); };
  const auto even_low = hn::InterleaveLower(d, row(0), row(2));
  const auto odd_low = hn::InterleaveLower(d, row(1), row(3));
  const auto even_high = hn::InterleaveUpper(d, row(0), row(2));
  const auto odd_high = hn::InterleaveUpper(d, row(1), row(3));
  hn::StoreU(hn::InterleaveLower(d, even_low, odd_low), d, to);
  hn::StoreU(hn::InterleaveUpper(d, even_low, odd_low), d, to + kPanelColumns);
  hn::StoreU(hn::InterleaveLower(d, even_high, odd_high), d, to + 2 * kPanelColumns);
  hn::StoreU(hn::InterleaveUpper(d, even_high, odd_high), d, to + 3 * kPanelColumns);
}

// The same panels, from a source of [width, depth].
void pack_transposed_panels(const float* source, int64_t stride, int64_t depth, int64_t width, float* panels) {
  for (int64_t column = 0; column < round_up(width, kPanelColumns); column += 4) {
    float* to = panels + column / kPanelColumns * kPanelColumns * depth + column % kPanelColumns;
    int64_t k = 0;
    for (; column + 4 <= width && k + 4 <= depth; k += 4) {
      __builtin_prefetch(source + (column + 4 + k / 4 % 4) * stride + k);
      transpose_four_by_four(source + column * stride + k, stride, to + k * kPanelColumns);
    }
    for (; k < depth; ++k) {
      for (int64_t i = 0; i < 4; ++i) {
        to[k * kPanelColumns + i] = column + i < width ? source[(column + i) * stride + k] : 0.0F;
      }
    }
  }
}

// Copies up to kStripRows rows, and pads with rows of zeros.
void copy_strip(const float* source, int64_t stride, int64_t rows, int64_t depth, float* strip) {
  for (int64_t row = 0; row < kStripRows; ++row) {
    for_each_vector(depth, [&](auto d, int64_t k) HWY_ATTR {
      hn::StoreU(row < rows ? hn::LoadU(d, source + row * stride + k) : hn::Zero(d), d, strip + row * kStripStride + k);
    });
  }
}

// One strip by one panel. The template's arguments are the strip's layout.
template <int64_t kRowStep, int64_t kDepthStep>
HWY_INLINE void multiply_in_registers(const float* strip, const float* panel, int64_t depth, float* result,
                                      int64_t stride, Write write) {
  const Wide d;
  hn::Vec<Wide> sums[kStripRows][2];
#pragma GCC unroll 6
  for (int64_t row = 0; row < kStripRows; ++row) {
    sums[row][0] = sums[row][1] = hn::Zero(d);
    __builtin_prefetch(result + row * stride);
    __builtin_prefetch(result + row * stride + kPanelColumns - 1);
  }
#pragma GCC unroll 4
  for (int64_t k = 0; k < depth; ++k, strip += kDepthStep, panel += kPanelColumns) {
    const auto low = hn::LoadU(d, panel);
    const auto high = hn::LoadU(d, panel + kLanes);
#pragma GCC unroll 6
    for (int64_t row = 0; row < kStripRows; ++row) {
      const auto left = hn::Set(d, strip[row * kRowStep]);
      sums[row][0] = hn::MulAdd(left, low, sums[row][0]);
      sums[row][1] = hn::MulAdd(left, high, sums[row][1]);
    }
  }
#pragma GCC unroll 12
  for (int64_t i = 0; i < 2 * kStripRows; ++i) {
    float* to = result + i / 2 * stride + i % 2 * kLanes;
    const auto sum = sums[i / 2][i % 2];
    hn::StoreU(write == Write::accumulate ? hn::Add(sum, hn::LoadU(d, to)) : sum, d, to);
  }
}

// One strip by a block. Meanwhile it fetches the next strip's lines, `next_stride` apart, into L2.
template <int64_t kRowStep, int64_t kDepthStep>
HWY_NOINLINE void multiply_strip(const Product& part, const float* strip, const float* block, const float* next,
                                 int64_t next_stride) {
  for (int64_t column = 0; column < part.columns; column += kPanelColumns) {
    for (int64_t row = 0; row < kStripRows; ++row) __builtin_prefetch(next + row * next_stride + column, 0, 2);
    const float* panel = block + column * part.depth;
    float* result = part.result + column;
    const int64_t columns = std::min(kPanelColumns, part.columns - column);
    if (part.rows == kStripRows && columns == kPanelColumns) {
      multiply_in_registers<kRowStep, kDepthStep>(strip, panel, part.depth, result, part.result_stride, part.write);
      continue;
    }
    float edge[kStripRows * kPanelColumns];
    multiply_in_registers<kRowStep, kDepthStep>(strip, panel, part.depth, edge, kPanelColumns, Write::overwrite);
    for (int64_t row = 0; row < part.rows; ++row) {
      float* to = result + row * part.result_stride;
      if (part.write == Write::accumulate) {
        add_rows(edge + row * kPanelColumns, to, to, columns);
      } else {
        std::copy_n(edge + row * kPanelColumns, columns, to);
      }
    }
  }
}

// `slab` is at most kBlockDepth deep.
void multiply_slab(const Product& slab, float* block, float* strips) {
  const int64_t depth = slab.depth;
  const int64_t stride = slab.left.stride;
  if (slab.left.is_transposed) pack_panels<kStripRows>(slab.left.data, stride, depth, slab.rows, strips);
  const auto pack_right = slab.right.is_transposed ? pack_transposed_panels : pack_panels<kPanelColumns>;
  for (int64_t column = 0; column < slab.columns; column += kBlockColumns) {
    pack_right(slab.right.at(0, column), slab.right.stride, depth, std::min(kBlockColumns, slab.columns - column),
               block);
    for (int64_t row = 0; row < slab.rows; row += kStripRows) {
      const Product part = slab.part(row, kStripRows, column, kBlockColumns);
      if (slab.left.is_transposed) {
        multiply_strip<1, kStripRows>(part, strips + row * depth, block, strips + (row + kStripRows) * depth, depth);
      } else {
        copy_strip(part.left.data, stride, part.rows, depth, strips);
        multiply_strip<kStripStride, 1>(part, strips, block, part.left.at(kStripRows, 0), stride);
      }
    }
  }
}

void multiply_part(const Product& part, float* room) {
  for (int64_t k = 0; k < part.depth; k += kBlockDepth) {
    Product slab = part;
    slab.left.data = part.left.at(0, k);
    slab.right.data = part.right.at(k, 0);
    slab.depth = std::min(kBlockDepth, part.depth - k);
    if (k > 0) slab.write = Write::accumulate;
    multiply_slab(slab, room, room + kBlockFloats);
  }
}

#else

void multiply_part(const Product& /*part*/, float* /*room*/) { fail("the packed product needs AVX2"); }

#endif

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bert::cpu {
namespace {

struct PartSize {
  int64_t rows;
  int64_t columns;
};

// Tries smaller and smaller parts, and keeps the size with which the last thread would finish soonest.
PartSize choose_part_size(const Product& product, int64_t threads) {
  constexpr int64_t kPackingCost = 12;  // of an element, in multiply-adds
  constexpr int64_t kLongSide = 1024;
  const bool packs_left = product.left.is_transposed;
  int64_t down = ceil_div(product.rows, packs_left ? kMostPackedRows : kLongSide);
  int64_t across = ceil_div(product.columns, packs_left ? kLongSide : kBlockColumns);
  PartSize best{};
  int64_t least = std::numeric_limits<int64_t>::max();
  do {
    const PartSize size{round_up(ceil_div(product.rows, down), kStripRows),
                        round_up(ceil_div(product.columns, across), kPanelColumns)};
    const int64_t parts = ceil_div(product.rows, size.rows) * ceil_div(product.columns, size.columns);
    const int64_t cost =
        ceil_div(parts, threads) * (size.rows * size.columns + kPackingCost * (size.rows + size.columns));
    if (cost < least) best = size;
    least = std::min(least, cost);
    ++(size.rows >= size.columns ? down : across);
  } while (down * across <= 8 * threads);
  return best;
}

}  // namespace

HWY_EXPORT(multiply_part);

Product Product::part(int64_t first_row, int64_t most_rows, int64_t first_column, int64_t most_columns) const {
  Product part = *this;
  part.left.data = left.at(first_row, 0);
  part.right.data = right.at(0, first_column);
  part.result += first_row * result_stride + first_column;
  part.rows = std::min(most_rows, rows - first_row);
  part.columns = std::min(most_columns, columns - first_column);
  return part;
}

bool suits_packed_product() {
  static const bool has_room = sysconf(_SC_LEVEL2_CACHE_SIZE) >= 2 * kBlockFloats * int64_t{sizeof(float)};
  return has_room && vector_instructions() == "AVX2";
}

int64_t packed_product_scratch_bytes(const Context& context) {
  return suits_packed_product() ? context.threads * kFloatsPerThread * int64_t{sizeof(float)} : 0;
}

void multiply_packed(const Product& product, const Context& context) {
  auto* room = static_cast<float*>(context.take(packed_product_scratch_bytes(context)));
  const PartSize size = choose_part_size(product, context.threads);
#pragma omp parallel for num_threads(context.threads) collapse(2) schedule(dynamic)
  for (int64_t row = 0; row < product.rows; row += size.rows) {
    for (int64_t column = 0; column < product.columns; column += size.columns) {
      float* own = room + omp_get_thread_num() * kFloatsPerThread;
      HWY_DYNAMIC_DISPATCH(multiply_part)(product.part(row, size.rows, column, size.columns), own);
    }
  }
}

}  // namespace bert::cpu
#endif
