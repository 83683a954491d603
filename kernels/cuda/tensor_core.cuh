// Tiles of 16-bit values in shared memory, and their products on the tensor cores of sm_80 and later.
//
// A warp works on 16 rows. Of a 16 x 16 block of results, lane 4g + t holds rows {g, g + 8} at columns
// {2t, 2t + 1, 2t + 8, 2t + 9}. Rounded to 16 bits, the same values are the lane's share of a left operand.
#pragma once

#include "kernels/cuda/attention.cuh"

namespace bert::cuda {

constexpr int kTileRows = 64;
constexpr int kTileThreads = 128;

BERT_DEVICE int lane() { return static_cast<int>(threadIdx.x % 32); }
// The shuffle shows the compiler that the lanes agree, which spares the code for branches on it that might diverge.
BERT_DEVICE int warp_first_row() { return __shfl_sync(kAllLanes, static_cast<int>(threadIdx.x / 32 * 16), 0); }

// One lane's share of a 16 x 16 block of results. Value i has these coordinates.
struct Block : Floats<8> {
  static BERT_DEVICE int row_half(int i) { return i / 2 % 2; }
  static BERT_DEVICE int column_half(int i) { return i / 4; }
  static BERT_DEVICE int row(int half) { return lane() / 4 + 8 * half; }
  static BERT_DEVICE int column(int i) { return lane() % 4 * 2 + i % 2 + 8 * column_half(i); }
};

// One lane's share of a 16 x 16 operand.
struct Fragment {
  uint32_t words[4];
};

template <class T>
BERT_DEVICE Fragment to_fragment(const Block& block) {
  Fragment fragment;
  unrolled<4>([&](int i) { fragment.words[i] = pack<T>(block[2 * i], block[2 * i + 1]); });
  return fragment;
}

// sums += left * right. `right` holds the first 8 columns in words 0 and 1, and the last 8 in words 2 and 3.
template <class T>
BERT_DEVICE void multiply_add(Block& sums, const Fragment& left, const Fragment& right) {
#define BERT_MMA(type, half)                                                                                        \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                                                        \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                        \
      : "+f"(sums[4 * half]), "+f"(sums[4 * half + 1]), "+f"(sums[4 * half + 2]), "+f"(sums[4 * half + 3])          \
      : "r"(left.words[0]), "r"(left.words[1]), "r"(left.words[2]), "r"(left.words[3]), "r"(right.words[2 * half]), \
        "r"(right.words[2 * half + 1]))
  if constexpr (std::is_same_v<T, __half>) {
    BERT_MMA("f16", 0);
    BERT_MMA("f16", 1);
  } else {
    BERT_MMA("bf16", 0);
    BERT_MMA("bf16", 1);
  }
#undef BERT_MMA
}

BERT_DEVICE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Copies `Bytes` to shared memory in the background, or zeros if the source is not `real`. Then it is not read.
template <int Bytes>
BERT_DEVICE void copy_async(uint32_t address, const void* from, bool real) {
  const int bytes = real ? Bytes : 0;
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from), "r"(bytes) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(address), "l"(from), "r"(bytes) : "memory");
  }
}

// After this, all of the block's copies have landed, and all of its threads have left the tiles that they were reading.
BERT_DEVICE void await_copies() {
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
}

// 64 rows of D values. The 16-byte chunks of a row are permuted so that 8 rows of one column lie in different banks.
template <class T, int D>
struct alignas(128) SharedTile {
  static constexpr int kChunks = D / 8;
  static constexpr int kRowBytes = 16 * kChunks;

  // Rows from `first` on, with zeros past the sequence's end.
  BERT_DEVICE void start_loading(HeadRows<T> rows, int first, int length) {
    constexpr int kRowsAtOnce = kTileThreads / kChunks;
    const int row = static_cast<int>(threadIdx.x / kChunks);
    const int index = static_cast<int>(threadIdx.x % kChunks);
    const T* from = rows[first + row] + 8 * index;
    unrolled<kTileRows / kRowsAtOnce>([&](int i) {
      copy_async<16>(shared_address(bytes) + offset(row, index) + i * kRowsAtOnce * kRowBytes, from,
                     i * kRowsAtOnce < length - first - row);
      from += kRowsAtOnce * rows.stride;
    });
  }

  // The 16 x 16 values at (row, 16 * step): as a left operand, as the right one transposed, and as the right one.
  BERT_DEVICE Fragment as_left(int row, int step) { return read<false>(row, step, offset(lane() % 16, lane() / 16)); }
  BERT_DEVICE Fragment as_right_transposed(int row, int step) {
    return read<false>(row, step, offset(lane() % 8 + lane() / 16 * 8, lane() / 8 % 2));
  }
  BERT_DEVICE Fragment as_right(int row, int step) { return read<true>(row, step, offset(lane() % 16, lane() / 16)); }

  // Writes a warp's results by way of its own rows of this tile, from `own_row` on, so that memory gets whole 16-byte
  // chunks. The tile starts at the sequence's row `first`.
  BERT_DEVICE void write_through(const Block (&blocks)[D / 16], const Floats<2>& row_factors, int own_row,
                                 HeadRows<T> rows, int first, int length) {
    char* own = bytes + own_row * kRowBytes;
    __syncwarp();
    unrolled<D / 16 * 4>([&](int n) {
      const int i = n % 4 * 2;
      const int half = Block::row_half(i);
      char* chunk = own + offset(Block::row(0), n / 4 * 2 + Block::column_half(i)) + 8 * half * kRowBytes;
      reinterpret_cast<uint32_t*>(chunk)[lane() % 4] =
          pack<T>(blocks[n / 4][i] * row_factors[half], blocks[n / 4][i + 1] * row_factors[half]);
    });
    __syncwarp();
    unrolled<16 * kChunks / 32>([&](int i) {
      const int row = lane() / kChunks + i * (32 / kChunks);
      const uint4 chunk = *reinterpret_cast<const uint4*>(own + offset(row, lane() % kChunks));
      if (first + own_row + row < length)
        reinterpret_cast<uint4*>(rows[first + own_row + row])[lane() % kChunks] = chunk;
    });
  }

  char bytes[kTileRows * kRowBytes];

 private:
  // The permutation repeats every 8 rows. So a lane works out few offsets, and the rest of an address is a constant.
  static BERT_DEVICE uint32_t offset(uint32_t row, uint32_t index) {
    return row * kRowBytes + 16 * (index ^ (kChunks >= 8 ? row % 8 : row / 2 % 4));
  }

  template <bool kTranspose>
  BERT_DEVICE Fragment read(int row, int step, uint32_t lane_offset) {
    Fragment f;
    const uint32_t address = shared_address(bytes) + (lane_offset ^ 32 * step) + row * kRowBytes;
    if constexpr (kTranspose) {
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
