// One part of a product in fp32. The thread packs its own operands, which means that it copies them into the order in
// which they will be read, so threads never wait for each other.
//
// A block of the right factor stays in the L2 cache. One strip of the left factor after another is held in L1, and is
// multiplied by the whole block.
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "kernels/cpu/product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/product_fp32.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/transpose-inl.h"

#ifndef BERT_PRODUCT_FP32_SIZES
#define BERT_PRODUCT_FP32_SIZES
namespace bert::cpu {

constexpr int64_t kStripRows = 6;
constexpr int64_t kMostBlockDepth = 384;
constexpr int64_t kMostBlockColumns = 512;
constexpr int64_t kMostPackedRows = 64 * kStripRows;  // of a transposed left factor

// A block takes at most half of the L2 cache. Its width has no effect on the result.
inline int64_t block_columns(int64_t depth) {
  static const int64_t cache_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return std::clamp<int64_t>(cache_bytes / 2 / depth / int64_t{sizeof(float)} / 128 * 128, 128, kMostBlockColumns);
}

// Walks a rectangle of memory that will soon be packed, and fetches it a line at a time. That is faster than
// asking for many lines at once.
class Fetcher {
 public:
  Fetcher() = default;
  Fetcher(const float* first, int64_t stride, int64_t rows, int64_t width)
      : row_(first), stride_(stride), rows_left_(width > 0 ? rows : 0), width_(width) {}

  bool fetch_a_line() {
    if (rows_left_ <= 0) return false;
    __builtin_prefetch(row_ + column_, 0, /*second-level cache*/ 2);
    column_ += 16;
    if (column_ >= width_) {
      column_ = 0;
      row_ += stride_;
      --rows_left_;
    }
    return true;
  }

 private:
  const float* row_ = nullptr;
  int64_t stride_ = 0, rows_left_ = 0, width_ = 0, column_ = 0;
};

// What the coming multiplications will need, the most urgent first.
struct Coming {
  Fetcher strip, block, left;
  void fetch_a_line() { strip.fetch_a_line() || block.fetch_a_line() || left.fetch_a_line(); }
};

inline Fetcher fetcher_of(const Matrix& matrix, const Part& part) {
  const float* first = matrix.at<float>(part.row, part.column);
  if (matrix.is_transposed) return {first, matrix.stride, part.columns, part.rows};
  return {first, matrix.stride, part.rows, part.columns};
}

}  // namespace bert::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

// A strip by a panel fills three quarters of the registers, of which AVX-512 has 32 and the others 16.
constexpr int64_t kPanelVectors = kLanes == 16 ? 4 : 2;
constexpr int64_t kPanelColumns = kPanelVectors * kLanes;
constexpr int64_t kBlockDepth = kLanes == 16 ? kMostBlockDepth : 256;
constexpr int64_t kTermsForALine = kLanes == 16 ? 4 : 32;  // fetching more often slows the arithmetic
constexpr bool kCopiesStrips = kLanes < 16;                // narrow panels read a strip so often that a copy pays
constexpr int64_t kStripStride = kBlockDepth + 16;         // no power of two, so that the rows share no cache sets

// Packs `width` columns as panels of [depth, kWidth], padded with zeros.
template <int64_t kWidth>
void pack_panels(const float* source, int64_t stride, int64_t depth, int64_t width, float* panels) {
  constexpr int64_t kBand = 8;  // rows that are read side by side while the next ones are fetched
  for (int64_t band = 0; band < depth; band += kBand) {
    for (int64_t column = 0; column < width; column += kWidth) {
      for (int64_t k = band; k < std::min(depth, band + kBand); ++k) {
        const float* from = source + k * stride + column;
        float* to = panels + column * depth + k * kWidth;
        for (int64_t line = 0; line < kWidth; line += 16) __builtin_prefetch(from + kBand * stride + line, 0, 2);
        if (column + kWidth <= width) {
          std::memcpy(to, from, kWidth * sizeof(float));
        } else {
          std::fill(std::copy_n(from, width - column, to), to + kWidth, 0.0F);
        }
      }
    }
  }
}

// The same panels, from a source of [width, depth].
void pack_transposed_panels(const float* source, int64_t stride, int64_t depth, int64_t width, float* panels) {
  for (int64_t column = 0; column < width; column += kPanelColumns) {
    transpose(source + column * stride, stride, std::min(kPanelColumns, width - column), depth, panels + column * depth,
              kPanelColumns, kPanelColumns);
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

// kStripRows rows of the left factor, whose terms are kDepthStep apart.
template <int64_t kDepthStep>
struct Strip {
  const float* data;
  int64_t stride;

  // A constant wherever it can be, to spare registers.
  int64_t row_step() const {
    if (kDepthStep > 1) return 1;
    return kCopiesStrips ? kStripStride : stride;
  }
};

// One strip by one panel.
template <int64_t kDepthStep>
HWY_INLINE void multiply_in_registers(Strip<kDepthStep> strip, const float* panel, int64_t depth, float* result,
                                      int64_t stride, Write write, Coming& coming) {
  const Wide d;
  hn::Vec<Wide> sums[kStripRows][kPanelVectors];
#pragma GCC unroll 24
  for (int64_t i = 0; i < kStripRows * kPanelVectors; ++i) {
    sums[i / kPanelVectors][i % kPanelVectors] = hn::Zero(d);
    __builtin_prefetch(result + i / kPanelVectors * stride + i % kPanelVectors * kLanes, 1, 2);
  }
  const auto add_term = [&]() HWY_ATTR {
#pragma GCC unroll 6
    for (int64_t row = 0; row < kStripRows; ++row) {
      const auto left = hn::Set(d, strip.data[row * strip.row_step()]);
#pragma GCC unroll 4
      for (int64_t i = 0; i < kPanelVectors; ++i) {
        sums[row][i] = hn::MulAdd(left, hn::LoadU(d, panel + i * kLanes), sums[row][i]);
      }
    }
    strip.data += kDepthStep;
    panel += kPanelColumns;
  };
  int64_t k = 0;
  for (; k + kTermsForALine <= depth; k += kTermsForALine) {
    coming.fetch_a_line();
#pragma GCC unroll 4
    for (int i = 0; i < kTermsForALine; ++i) add_term();
  }
  for (; k < depth; ++k) add_term();
#pragma GCC unroll 24
  for (int64_t i = 0; i < kStripRows * kPanelVectors; ++i) {
    float* to = result + i / kPanelVectors * stride + i % kPanelVectors * kLanes;
    const auto sum = sums[i / kPanelVectors][i % kPanelVectors];
    hn::StoreU(write == Write::accumulate ? hn::Add(sum, hn::LoadU(d, to)) : sum, d, to);
  }
}

// What a strip and a block give.
struct StripResult {
  float* data;
  int64_t stride, rows, columns;
  Write write;
};

// One strip by a block.
template <int64_t kDepthStep>
HWY_NOINLINE HWY_FLATTEN void multiply_strip(Strip<kDepthStep> strip, const float* block, int64_t depth,
                                             StripResult result, Coming& coming) {
  for (int64_t column = 0; column < result.columns; column += kPanelColumns) {
    const float* panel = block + column * depth;
    const int64_t columns = std::min(kPanelColumns, result.columns - column);
    if (result.rows == kStripRows && columns == kPanelColumns) {
      multiply_in_registers(strip, panel, depth, result.data + column, result.stride, result.write, coming);
      continue;
    }
    float edge[kStripRows * kPanelColumns];
    multiply_in_registers(strip, panel, depth, edge, kPanelColumns, Write::overwrite, coming);
    for (int64_t row = 0; row < result.rows; ++row) {
      float* to = result.data + row * result.stride + column;
      if (result.write == Write::accumulate) {
        add_rows(edge + row * kPanelColumns, to, to, columns);
      } else {
        std::copy_n(edge + row * kPanelColumns, columns, to);
      }
    }
  }
}

// The next block lies beside this one, or in the next slab. After a part's last, the same thread will probably take the
// part beside it.
Coming coming_after(const Product& product, const Part& part, int64_t k, int64_t column, int64_t columns) {
  const auto depth_at = [&](int64_t first) { return std::min(kBlockDepth, product.depth - first); };
  const int64_t beside = column + columns;
  const bool ends_slab = beside == part.column + part.columns;
  const int64_t next = k + kBlockDepth;
  if (ends_slab && next < product.depth) {
    return {.block = fetcher_of(product.right, {next, depth_at(next), part.column, columns}),
            .left = product.left.is_transposed ? fetcher_of(product.left, {part.row, part.rows, next, depth_at(next)})
                                               : Fetcher()};
  }
  const int64_t first = ends_slab ? 0 : k;
  return {.block =
              fetcher_of(product.right, {first, depth_at(first), beside, std::min(columns, product.columns - beside)})};
}

// Adds the terms of a part's sums from `k` on, up to kBlockDepth of them.
void multiply_slab(const Product& product, const Part& part, int64_t k, float* block, float* strips) {
  const Matrix& left = product.left;
  const Matrix& right = product.right;
  const int64_t depth = std::min(kBlockDepth, product.depth - k);
  const Write write = k == 0 ? product.write : Write::accumulate;
  const bool finishes = product.finish != nullptr && k + depth == product.depth;
  if (left.is_transposed) pack_panels<kStripRows>(left.at<float>(part.row, k), left.stride, depth, part.rows, strips);
  const auto pack_right = right.is_transposed ? pack_transposed_panels : pack_panels<kPanelColumns>;
  const int64_t width =
      round_up(ceil_div(part.columns, ceil_div(part.columns, block_columns(kBlockDepth))), kPanelColumns);
  for (int64_t column = part.column; column < part.column + part.columns; column += width) {
    const int64_t columns = std::min(width, part.column + part.columns - column);
    pack_right(right.at<float>(k, column), right.stride, depth, columns, block);
    Coming coming = coming_after(product, part, k, column, columns);
    for (int64_t done = 0; done < part.rows; done += kStripRows) {
      const int64_t row = part.row + done;
      const StripResult result{product.result.at<float>(row, column), product.result.stride,
                               std::min(kStripRows, part.rows - done), columns, write};
      if (left.is_transposed) {
        const float* strip = strips + done * depth;
        coming.strip = {strip + kStripRows * depth, 0, 1, kStripRows * depth};
        multiply_strip(Strip<kStripRows>{strip}, block, depth, result, coming);
      } else {
        Strip<1> strip{left.at<float>(row, k), left.stride};
        if (kCopiesStrips || result.rows < kStripRows) {
          copy_strip(strip.data, strip.stride, result.rows, depth, strips);
          strip = {strips, kStripStride};
        }
        coming.strip = fetcher_of(left, {row + kStripRows, kStripRows, k, depth});
        multiply_strip(strip, block, depth, result, coming);
      }
      if (finishes) (*product.finish)({row, result.rows, column, columns}, result.data, result.stride);
    }
  }
}

void multiply_part_in_fp32(const Product& product, const Part& part, Room room) {
  auto* block = room.take<float>(kBlockDepth * kMostBlockColumns);
  auto* strips = room.take<float>(kBlockDepth * kMostPackedRows);
  for (int64_t k = 0; k < product.depth; k += kBlockDepth) multiply_slab(product, part, k, block, strips);
}

PartLimits limits_in_fp32(bool packs_left) {
  if (packs_left) return {kStripRows, kPanelColumns, kMostPackedRows, 1024, kLanes, kLanes};
  return {kStripRows, kPanelColumns, 1152, block_columns(kBlockDepth), kLanes, 3 * kLanes / 2};
}

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bert::cpu {

HWY_EXPORT(multiply_part_in_fp32);
HWY_EXPORT(limits_in_fp32);

PartLimits fp32::part_limits(const Product& product) {
  return HWY_DYNAMIC_DISPATCH(limits_in_fp32)(product.left.is_transposed);
}

int64_t fp32::room_bytes() { return Room::bytes_for<float>(kMostBlockDepth * (kMostBlockColumns + kMostPackedRows)); }

void fp32::multiply_part(const Product& product, const Part& part, Room room) {
  HWY_DYNAMIC_DISPATCH(multiply_part_in_fp32)(product, part, room);
}

}  // namespace bert::cpu
#endif
