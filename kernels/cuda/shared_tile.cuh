// A tile of 16-bit values in shared memory. The tensor cores' operands are read from such a tile, and their results go
// through one on the way to global memory.
#pragma once

#include "kernels/cuda/attention.cuh"
#include "kernels/cuda/tensor_core.cuh"

namespace bert::cuda {

BERT_DEVICE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Rows of D values. The 16-byte chunks of a row are permuted so that 8 rows of one column lie in different banks.
// A block of 16 x 16 values is named by its first row, and by its `step` of 16 columns.
template <class T, int D, int kRows>
struct alignas(128) SharedTile {
  static constexpr int kChunks = D / 8;
  static constexpr int kRowBytes = 16 * kChunks;

  static BERT_DEVICE uint32_t offset(uint32_t row, uint32_t chunk) {
    return row * kRowBytes + 16 * (chunk ^ permutation(row));
  }
  // The offset that lies `rows` and `chunks` further on. These must share no bit with the start's own row and chunk. A
  // lane then works out only a few offsets, and the compiler folds the rest into constants.
  static BERT_DEVICE uint32_t moved(uint32_t start, uint32_t rows, uint32_t chunks = 0) {
    return (start ^ 16 * (chunks ^ permutation(rows))) + rows * kRowBytes;
  }

  // These four read a block as the left or right operand of a product, as it is stored or transposed.
  BERT_DEVICE Fragment<Along::row> as_left(int row, int step) const {
    if constexpr (kVolta) {
      return read_row<Along::row>(row, step, Block::row(Block::lane_pair() % 2));
    } else {
      return read_matrices<Along::row, false>(row, step, rows_first());
    }
  }

  BERT_DEVICE Fragment<Along::column> as_left_transposed(int row, int step) const {
    if constexpr (kVolta) {
      Fragment<Along::column> fragment;
      const uint32_t start = offset(lane() % 4, 0) + lane() / 8 * 4;
      unrolled<8>([&](int i) { fragment.words[i] = at<uint32_t>(row, moved(start, i / 2 * 4, 2 * step + i % 2)); });
      return fragment;
    } else {
      return read_matrices<Along::column, true>(row, step, columns_first());
    }
  }

  BERT_DEVICE Fragment<Along::row> as_right(int row, int step) const {
    if constexpr (kVolta) {
      Fragment<Along::row> fragment;
      const uint32_t start = offset(lane() % 4, lane() / 16) + lane() / 4 % 2 * 8;
      unrolled<4>([&](int s) {
        const uint2 four = at<uint2>(row, moved(start, 4 * s, 2 * step));
        fragment.words[2 * s] = four.x, fragment.words[2 * s + 1] = four.y;
      });
      return fragment;
    } else {
      return read_matrices<Along::row, true>(row, step, rows_first());
    }
  }

  BERT_DEVICE Fragment<Along::column> as_right_transposed(int row, int step) const {
    if constexpr (kVolta) {
      return read_row<Along::column>(row, step, lane() % 8 + lane() / 16 * 8);
    } else {
      return read_matrices<Along::column, false>(row, step, columns_first());
    }
  }

  BERT_DEVICE void put(int row, int step, const Block& block) {
    const uint32_t start = offset(Block::lane_row(), 0) + 4 * Block::lane_pair();
    unrolled<4>([&](int n) {
      const int i = 2 * n;
      char* word = bytes + row * kRowBytes + moved(start, 8 * Block::row_half(i), 2 * step + Block::column_half(i));
      *reinterpret_cast<uint32_t*>(word) = pack<T>(block[i], block[i + 1]);
    });
  }

  // Writes a warp's results by way of this tile, where they stay from (own_row, first_step) on, so that memory gets
  // whole 16-byte chunks. The tile starts at the sequence's row `first`.
  template <int kSteps>
  BERT_DEVICE void write_through(const Block (&blocks)[kSteps], const Floats<2>& row_factors, int own_row,
                                 HeadRows<T> rows, int first, int length, int first_step = 0) {
    __syncwarp();
    unrolled<kSteps>([&](int step) {
      Block scaled;
      unrolled<8>([&](int i) { scaled[i] = blocks[step][i] * row_factors[Block::row_half(i)]; });
      put(own_row, first_step + step, scaled);
    });
    __syncwarp();
    constexpr int kWidth = 2 * kSteps;
    // Narrow parts of neighbouring rows lie in the same banks, and those of rows 4 apart do not.
    constexpr bool kNarrow = kWidth < kChunks && kWidth < 8;
    const int chunk = 2 * first_step + lane() % kWidth;
    unrolled<kSteps>([&](int i) {
      const int turn = lane() / kWidth + i * (32 / kWidth);
      const int row = kNarrow ? turn % 2 * 4 + turn / 2 % 4 + turn / 8 * 8 : turn;
      const uint4 values = at<uint4>(own_row, offset(row, chunk));
      if (first + own_row + row < length) *reinterpret_cast<uint4*>(rows.at(first + own_row + row, 8 * chunk)) = values;
    });
  }

  char bytes[kRows * kRowBytes];

 private:
  // On Volta, rows 8 apart are also read together.
  static BERT_DEVICE uint32_t permutation(uint32_t row) {
    const uint32_t eighth = kVolta ? row / 8 % 2 : 0;
    return kChunks >= 8 ? row % 8 ^ 4 * eighth : row / 2 % 4 ^ 2 * eighth;
  }

  template <class Value>
  BERT_DEVICE Value at(int row, uint32_t start) const {
    return *reinterpret_cast<const Value*>(bytes + row * kRowBytes + start);
  }

  template <Along kAlong>
  BERT_DEVICE Fragment<kAlong> read_row(int row, int step, int lane_row) const {
    Fragment<kAlong> fragment;
    unrolled<2>([&](int half) {
      const uint4 eight = at<uint4>(row, moved(offset(lane_row, 0), 0, 2 * step + half));
      uint32_t* words = fragment.words + 4 * half;
      words[0] = eight.x, words[1] = eight.y, words[2] = eight.z, words[3] = eight.w;
    });
    return fragment;
  }

  // The two orders in which ldmatrix can take a block's four 8 x 8 matrices.
  static BERT_DEVICE uint32_t rows_first() { return offset(lane() % 16, lane() / 16); }
  static BERT_DEVICE uint32_t columns_first() { return offset(lane() % 8 + lane() / 16 * 8, lane() / 8 % 2); }

  template <Along kAlong, bool kTranspose>
  BERT_DEVICE Fragment<kAlong> read_matrices(int row, int step, uint32_t start) const {
    Fragment<kAlong> f;
    const uint32_t address = shared_address(bytes) + moved(start, 0, 2 * step) + row * kRowBytes;
    if constexpr (kTranspose) {  // NOLINT(bugprone-branch-clone): the check does not read the PTX
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(f.words[0]), "=r"(f.words[1]), "=r"(f.words[2]), "=r"(f.words[3])
                   : "r"(address)
                   : "memory");
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(f.words[0]), "=r"(f.words[1]), "=r"(f.words[2]), "=r"(f.words[3])
                   : "r"(address)
                   : "memory");
    }
    return f;
  }
};

}  // namespace bert::cuda
