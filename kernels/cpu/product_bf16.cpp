// One part of a product in bf16. The depth is taken a slab at a time. The right factor's block for that slab stays in
// the L2 cache, and one group of the left factor's rows after another is multiplied by it. The sums stay in fp32, in
// the thread's room, until they are whole.
//
// oneDNN multiplies the packed tiles. Where the processor has no instructions for that, a loop here widens them.
#include <algorithm>

#include "kernels/cpu/packed_tiles.h"
#include "kernels/cpu/product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/product_bf16.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/storage-inl.h"
#include "kernels/cpu/transpose-inl.h"

#ifndef BERT_PRODUCT_BF16_SIZES
#define BERT_PRODUCT_BF16_SIZES
namespace bert::cpu {

constexpr int64_t kPanelWidth = PackedTiles::kPanelWidth;
constexpr int64_t kGroupRows = 96;
constexpr int64_t kMostSlabDepth = 768;
constexpr int64_t kMostPartRows = 4 * kGroupRows;  // if their sums must wait for another slab
constexpr int64_t kMostPartColumns = 6 * kPanelWidth;

// The slabs are about equal.
inline int64_t slab_depth(int64_t depth) {
  return round_up(ceil_div(depth, ceil_div(depth, kMostSlabDepth)), PackedTiles::kDepthMultiple);
}

// The terms of the sums that are in hand.
struct Slab {
  int64_t first, depth;

  static Slab at(int64_t first, int64_t whole) { return {first, std::min(slab_depth(whole), whole - first)}; }
  int64_t padded() const { return round_up(depth, PackedTiles::kDepthMultiple); }
  // Where a block lies in what pack_right() makes: slab after slab, and in each of them panel after panel.
  int64_t packed_offset(int64_t column, int64_t all_columns) const {
    return first * round_up(all_columns, kPanelWidth) + column * padded();
  }
};

}  // namespace bert::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

constexpr int64_t kBand = PackedTiles::kDepthMultiple;  // terms that are packed at a time

// The bf16 in the upper half of each lane.
template <class D>
HWY_INLINE auto upper_bits(D d, const Bf16* from) {
  return hn::BitCast(hn::RebindToUnsigned<D>(), load(d, from));
}
template <class D>
HWY_INLINE auto upper_bits(D d, const float* from) {
  return hn::And(rounded_bits(d, load(d, from)), hn::Set(hn::RebindToUnsigned<D>(), 0xFFFF0000U));
}

// pairs[kBand / 2, padded_width] = source[depth, width], with each two rows interleaved, and padded with zeros.
template <class T>
HWY_INLINE void interleave_band(const T* source, int64_t stride, int64_t depth, int64_t width, float* pairs,
                                int64_t padded_width) {
  for (int64_t k = 0; k < kBand; k += 2, pairs += padded_width) {
    const T* even = source + k * stride;
    const int64_t count = k < depth ? width : 0;
    const bool has_odd = k + 1 < depth;
    for_each_vector(count, [=](auto d, int64_t i) HWY_ATTR {
      const auto lower = hn::ShiftRight<16>(upper_bits(d, even + i));
      hn::StoreU(hn::BitCast(d, has_odd ? hn::Or(lower, upper_bits(d, even + stride + i)) : lower), d, pairs + i);
    });
    std::fill(pairs + count, pairs + padded_width, 0.0F);
  }
}

// Short pieces of long rows are a pattern that the processor does not fetch ahead.
template <class T>
HWY_INLINE void prefetch_rows(const T* source, int64_t stride, int64_t rows, int64_t width) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < width; i += 64 / sizeof(T)) __builtin_prefetch(source + row * stride + i, 0, 2);
  }
}

void pack_block(const Matrix& right, Slab slab, int64_t first_column, int64_t columns, Bf16* block) {
  const auto for_each_band = [&](const auto& pack) HWY_ATTR {
    for (int64_t k = 0; k < slab.depth; k += kBand) {
      for (int64_t column = 0; column < columns; column += kPanelWidth) {
        pack(slab.first + k, std::min(kBand, slab.depth - k), first_column + column,
             std::min(kPanelWidth, columns - column),
             reinterpret_cast<float*>(block + column * slab.padded() + k * kPanelWidth));
      }
    }
  };
  if (right.is_transposed) {  // only weights are, and they are fp32
    return for_each_band([&](int64_t k, int64_t depth, int64_t column, int64_t width, float* pairs) HWY_ATTR {
      HWY_ALIGN float upright[kBand * kPanelWidth];
      prefetch_rows(right.at<float>(k + kBand, column), right.stride, width, kBand);
      transpose(right.at<float>(k, column), right.stride, width, depth, upright, kPanelWidth, width);
      interleave_band(upright, kPanelWidth, depth, width, pairs, kPanelWidth);
    });
  }
  with_type(right.dtype, [&]<class T>(T) HWY_ATTR {
    for_each_band([&](int64_t k, int64_t depth, int64_t column, int64_t width, float* pairs) HWY_ATTR {
      prefetch_rows(right.at<T>(k + kBand, column), right.stride, kBand, width);
      interleave_band(right.at<T>(k, column), right.stride, depth, width, pairs, kPanelWidth);
    });
  });
}

// Returns [padded_rows, slab.padded()], which is `group` unless the factor has that form already.
const Bf16* pack_group(const Matrix& left, Slab slab, int64_t first_row, int64_t rows, int64_t padded_rows,
                       Bf16* group) {
  const int64_t stride = slab.padded();
  if (!left.is_transposed && left.dtype == DType::bf16 && left.stride == stride && slab.depth == stride &&
      rows == padded_rows) {
    return left.at<Bf16>(first_row, slab.first);
  }
  with_type(left.dtype, [&]<class T>(T) HWY_ATTR {
    const T* source = left.at<T>(first_row, slab.first);
    if (!left.is_transposed) {
      for (int64_t row = 0; row < rows; ++row) {
        prefetch_rows(source + (row + 4) * left.stride, left.stride, 1, slab.depth);
        convert(source + row * left.stride, group + row * stride, slab.depth);
        std::fill(group + row * stride + slab.depth, group + (row + 1) * stride, Bf16());
      }
      return;
    }
    for (int64_t k = 0; k < slab.depth; k += kBand) {
      HWY_ALIGN float pairs[kBand / 2 * kGroupRows];
      prefetch_rows(source + (k + kBand) * left.stride, left.stride, kBand, rows);
      interleave_band(source + k * left.stride, left.stride, slab.depth - k, rows, pairs, padded_rows);
      transpose(pairs, padded_rows, kBand / 2, rows, reinterpret_cast<float*>(group + k), stride / 2, kBand / 2);
    }
  });
  std::fill(group + rows * stride, group + padded_rows * stride, Bf16());
  return group;
}

// Four rows by two vectors. Products of bf16 are exact in fp32, so only the order of the sums differs from oneDNN's.
HWY_INLINE void widen_and_multiply(const PackedTiles& tiles, int64_t row, int64_t column) {
  const Wide d;
  const auto as_pairs = [](const Bf16* values) { return reinterpret_cast<const float*>(values); };
  const auto term = [&](hn::Vec<Wide> pairs, int half) HWY_ATTR {
    const hn::RebindToUnsigned<Wide> words;
    const auto bits = hn::BitCast(words, pairs);
    return hn::BitCast(d, half == 0 ? hn::ShiftLeft<16>(bits) : hn::And(bits, hn::Set(words, 0xFFFF0000U)));
  };
  const float* left = as_pairs(tiles.left + row * tiles.depth);
  const float* right = as_pairs(tiles.right + column / kPanelWidth * kPanelWidth * tiles.depth) + column % kPanelWidth;
  hn::Vec<Wide> sums[8];
  for (auto& sum : sums) sum = hn::Zero(d);
  const int64_t pairs = tiles.depth / 2;
  for (int64_t k = 0; k < pairs; ++k, right += kPanelWidth) {
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i) {
      float pair;
      hwy::CopyBytes<4>(left + i / 4 * pairs + k, &pair);
      auto& sum = sums[i / 4 * 2 + i % 2];
      sum = hn::MulAdd(term(hn::Set(d, pair), i / 2 % 2), term(hn::LoadU(d, right + i % 2 * kLanes), i / 2 % 2), sum);
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < 8; ++i) {
    float* to = tiles.sums + (row + i / 2) * tiles.columns + column + i % 2 * kLanes;
    hn::StoreU(tiles.write == Write::accumulate ? hn::Add(sums[i], hn::LoadU(d, to)) : sums[i], d, to);
  }
}

void multiply_tiles(const PackedTiles& tiles) {
  if (kLanes == 16 && !bf16_instructions().empty()) return multiply_with_onednn(tiles);
  for (int64_t column = 0; column < tiles.columns; column += 2 * kLanes) {
    for (int64_t row = 0; row < tiles.rows; row += 4) widen_and_multiply(tiles, row, column);
  }
}

void write_sums(const Product& product, const Part& place, const float* sums, int64_t stride) {
  if (product.finish != nullptr) return (*product.finish)(place, sums, stride);
  with_type(product.result.dtype, [&]<class T>(T) HWY_ATTR {
    for (int64_t row = 0; row < place.rows; ++row) {
      const float* from = sums + row * stride;
      T* to = product.result.at<T>(place.row + row, place.column);
      prefetch_rows(to + 4 * product.result.stride, 0, 1, place.columns);
      if (product.write == Write::overwrite) {
        convert(from, to, place.columns);
      } else {
        add_to(to, from, place.columns);
      }
    }
  });
}

void multiply_part_in_bf16(const Product& product, const Part& part, Room room) {
  const int64_t step = slab_depth(product.depth);
  const bool has_one_slab = step >= product.depth;
  const int64_t columns = round_up(part.columns, kPanelWidth);
  auto* group = room.take<Bf16>(kGroupRows * step);
  auto* own_block = room.take<Bf16>(product.packed_right == nullptr ? step * columns : 0);
  auto* all_sums = room.take<float>((has_one_slab ? kGroupRows : round_up(part.rows, kGroupRows)) * columns);
  for (int64_t k = 0; k < product.depth; k += step) {
    const Slab slab = Slab::at(k, product.depth);
    const Bf16* block = own_block;
    if (product.packed_right != nullptr) {
      block = product.packed_right + slab.packed_offset(part.column, product.columns);
    } else {
      pack_block(product.right, slab, part.column, part.columns, own_block);
    }
    for (int64_t done = 0; done < part.rows; done += kGroupRows) {
      const Part place{part.row + done, std::min(kGroupRows, part.rows - done), part.column, part.columns};
      const int64_t rows = round_up(place.rows, PackedTiles::kRowMultiple);
      float* sums = all_sums + (has_one_slab ? 0 : done * columns);
      multiply_tiles({pack_group(product.left, slab, place.row, place.rows, rows, group), block, sums, rows, columns,
                      slab.padded(), k == 0 ? Write::overwrite : Write::accumulate});
      if (k + step >= product.depth) write_sums(product, place, sums, columns);
    }
  }
}

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bert::cpu {

HWY_EXPORT(pack_block);
HWY_EXPORT(multiply_part_in_bf16);

PartLimits bf16::part_limits(const Product& product) {
  const int64_t most_rows = product.depth <= kMostSlabDepth ? 3 * kMostPartRows : kMostPartRows;
  return {
      PackedTiles::kRowMultiple, kPanelWidth, most_rows, kMostPartColumns, product.left.is_transposed ? 32 : 16, 16};
}

int64_t bf16::room_bytes() {
  return Room::bytes_for<Bf16>((kGroupRows + kMostPartColumns) * kMostSlabDepth) +
         Room::bytes_for<float>(kMostPartRows * kMostPartColumns);
}

void bf16::multiply_part(const Product& product, const Part& part, Room room) {
  HWY_DYNAMIC_DISPATCH(multiply_part_in_bf16)(product, part, room);
}

void bf16::pack_right(const Matrix& right, int64_t depth, int64_t columns, Bf16* packed, const Context& context) {
  // A task is a part of a slab, which keeps its own padding.
  constexpr int64_t kTaskDepth = 4 * PackedTiles::kDepthMultiple;
  const int64_t panels = ceil_div(columns, kPanelWidth);
  const int64_t step = slab_depth(depth);
  const int64_t pieces = ceil_div(step, kTaskDepth);
  for_each_task("packing weights", ceil_div(depth, step) * pieces * panels, context, [&](int64_t task, int /*thread*/) {
    // Neighbouring tasks read on along the same rows.
    const int64_t own = task % (pieces * panels);
    const int64_t k = (right.is_transposed ? own % pieces : own / panels) * kTaskDepth;
    const int64_t column = (right.is_transposed ? own / pieces : own % panels) * kPanelWidth;
    const Slab slab = Slab::at(task / (pieces * panels) * step, depth);
    if (k >= slab.depth) return;
    HWY_DYNAMIC_DISPATCH(pack_block)
    (right, {slab.first + k, std::min(kTaskDepth, slab.depth - k)}, column, std::min(kPanelWidth, columns - column),
     packed + slab.packed_offset(column, columns) + k * kPanelWidth);
  });
}

}  // namespace bert::cpu
#endif
