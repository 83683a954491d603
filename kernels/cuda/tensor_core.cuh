// Products of 16 x 16 blocks on the tensor cores: m16n8k16 from sm_80, m16n8k8 on Turing and m8n8k4 on Volta.
//
// A warp works on 16 rows. Of a block of results, a lane holds rows {g, g + 8} at columns {2t, 2t + 1, 2t + 8, 2t + 9}.
// From Turing on it is lane 4g + t. Volta's instruction is four 8 x 8 products, each by 8 lanes. There a lane is handed
// those rows and columns of the operands that give its results the same form, with other bits of the lane for g and t.
#pragma once

#include "kernels/cuda/memory.cuh"

namespace bert::cuda {

// The generation whose instructions are being compiled. CUDA 13 cannot build for Volta, so a test asks for Volta's
// instructions on sm_75.
#if defined(BERT_TENSOR_CORE_GENERATION)
constexpr int kGeneration = BERT_TENSOR_CORE_GENERATION;
#elif defined(__CUDA_ARCH__)
constexpr int kGeneration = __CUDA_ARCH__ / 10;
#else
constexpr int kGeneration = 80;
#endif
constexpr bool kVolta = kGeneration < 75;

template <class T>
constexpr int kFirstGenerationFor = std::is_same_v<T, __half> ? 70 : 80;

BERT_DEVICE int lane() { return static_cast<int>(threadIdx.x % 32); }
// The shuffle shows the compiler that all lanes hold the same index, so branches on it need no code for divergence.
BERT_DEVICE int warp_index() { return __shfl_sync(kAllLanes, static_cast<int>(threadIdx.x / 32), 0); }

// One lane's share of a 16 x 16 block of results. Value i has these coordinates.
struct Block : Floats<8> {
  static BERT_DEVICE int lane_row() { return kVolta ? lane() % 2 + lane() / 8 * 2 : lane() / 4; }  // g
  static BERT_DEVICE int lane_pair() { return kVolta ? lane() / 2 % 4 : lane() % 4; }              // t
  static BERT_DEVICE int row_half(int i) { return i / 2 % 2; }
  static BERT_DEVICE int column_half(int i) { return i / 4; }
  static BERT_DEVICE int row(int half) { return lane_row() + 8 * half; }
  static BERT_DEVICE int column(int i) { return lane_pair() * 2 + i % 2 + 8 * column_half(i); }
};

// Combines the values of the 4 lanes that share a row of a block.
template <class Combine>
BERT_DEVICE float row_reduce(float value, Combine combine) {
  value = combine(value, from_other_lane(value, kVolta ? 4 : 2));
  return combine(value, from_other_lane(value, kVolta ? 2 : 1));
}

// Whether a lane's values of an operand run along a row or a column. Volta has an instruction for each, and later cards
// transpose as they load.
enum class Along { row, column };

// One lane's share of a 16 x 16 operand. On Volta two lanes hold each value, and words 2s and 2s + 1 are for the
// terms 4s to 4s + 3 of the sums.
template <Along kAlong>
struct Fragment {
  static constexpr int kWords = kVolta ? 8 : 4;

  uint32_t words[kWords];
};

// Rounds results to a left operand.
template <class T>
BERT_DEVICE Fragment<Along::row> to_fragment(const Block& block) {
  Fragment<Along::row> fragment;
  unrolled<2>([&](int half) {
    const uint32_t upper = pack<T>(block[4 * half], block[4 * half + 1]);
    const uint32_t lower = pack<T>(block[4 * half + 2], block[4 * half + 3]);
    if constexpr (kVolta) {
      // A lane needs all of one row: g where t is even, and g + 8 where it is odd.
      const bool odd = Block::lane_pair() % 2 != 0;
      const bool late = Block::lane_pair() >= 2;
      const uint32_t neighbours = from_other_lane(odd ? upper : lower, 2);
      unrolled<2>([&](int i) {
        const uint32_t near = odd != (i == 1) ? neighbours : odd ? lower : upper;
        const uint32_t far = from_other_lane(near, 4);
        fragment.words[4 * half + i] = late ? far : near;
        fragment.words[4 * half + 2 + i] = late ? near : far;
      });
    } else {
      fragment.words[2 * half] = upper;
      fragment.words[2 * half + 1] = lower;
    }
  });
  return fragment;
}

template <class T>
BERT_DEVICE Fragment<Along::row> fragment_of_ones() {
  Fragment<Along::row> ones;
  unrolled<Fragment<Along::row>::kWords>([&](int i) { ones.words[i] = pack<T>(1, 1); });
  return ones;
}

// Each of these is one instruction: sums += left * right.
template <class T>
BERT_DEVICE void mma_m16n8k16(float* sums, const uint32_t* left, const uint32_t* right) {
#define BERT_MMA(type)                                                       \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]))
  if constexpr (std::is_same_v<T, __half>) {
    BERT_MMA("f16");
  } else {
    static_assert(std::is_same_v<T, __nv_bfloat16>);
    BERT_MMA("bf16");
  }
#undef BERT_MMA
}

BERT_DEVICE void mma_m16n8k8(float* sums, const uint32_t* left, uint32_t right) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(left[0]), "r"(left[1]), "r"(right));
}

template <Along kLeft, Along kRight>
BERT_DEVICE void mma_m8n8k4(float* sums, const uint32_t* left, const uint32_t* right) {
#define BERT_MMA(layouts)                                                                                          \
  asm("mma.sync.aligned.m8n8k4." layouts                                                                           \
      ".f32.f16.f16.f32 {%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9}, {%10, %11}, {%0, %1, %2, %3, %4, %5, %6, %7};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]), "+f"(sums[4]), "+f"(sums[5]), "+f"(sums[6]),   \
        "+f"(sums[7])                                                                                              \
      : "r"(left[0]), "r"(left[1]), "r"(right[0]), "r"(right[1]))
  static_assert(kLeft == Along::row || kRight == Along::row);
  if constexpr (kLeft == Along::column) {  // NOLINT(bugprone-branch-clone): the check does not read the PTX
    BERT_MMA("col.row");
  } else if constexpr (kRight == Along::column) {
    BERT_MMA("row.col");
  } else {
    BERT_MMA("row.row");
  }
#undef BERT_MMA
}

// sums += left * right. From Turing on, `right` holds the first 8 columns in words 0 and 1, and the rest in 2 and 3.
template <class T, Along kLeft, Along kRight>
BERT_DEVICE void multiply_add(Block& sums, const Fragment<kLeft>& left, const Fragment<kRight>& right) {
  if constexpr (kVolta) {
    unrolled<4>([&](int s) { mma_m8n8k4<kLeft, kRight>(sums.values, left.words + 2 * s, right.words + 2 * s); });
  } else if constexpr (kGeneration < 80) {
    unrolled<4>([&](int n) {
      const int half = n % 2;
      const int terms = n / 2;
      mma_m16n8k8(sums.values + 4 * half, left.words + 2 * terms, right.words[2 * half + terms]);
    });
  } else {
    unrolled<2>([&](int half) { mma_m16n8k16<T>(sums.values + 4 * half, left.words, right.words + 2 * half); });
  }
}

}  // namespace bert::cuda
