// Loads and stores of global memory, 16 bytes at a time, which is the widest access that a thread can make.
//
// `available` is how many values exist from an address on. Loads give 0 for the rest, and stores leave the rest out.
// Where a row's end or an odd width rules out a wide access, the values go one by one.
#pragma once

#include "kernels/cuda/common.cuh"

namespace bert::cuda {

// Two 16-bit values in a register, the first in the low half.
template <class T>
BERT_DEVICE uint32_t pack(float first, float second) {
  uint32_t bits;
  if constexpr (std::is_same_v<T, __half>) {
    const __half2_raw pair = __floats2half2_rn(first, second);
    memcpy(&bits, &pair, 4);
  } else {
    static_assert(std::is_same_v<T, __nv_bfloat16>);
    const __nv_bfloat162_raw pair = __floats2bfloat162_rn(first, second);
    memcpy(&bits, &pair, 4);
  }
  return bits;
}

template <class T>
BERT_DEVICE float unpack(uint32_t bits, int index) {
  if constexpr (std::is_same_v<T, __half>) {
    return __half2float(__ushort_as_half(static_cast<unsigned short>(bits >> (16 * index))));
  } else {
    static_assert(std::is_same_v<T, __nv_bfloat16>);
    return __uint_as_float(index == 0 ? bits << 16 : bits & 0xFFFF0000U);
  }
}

template <int N, class T>
BERT_DEVICE bool moves_whole(const T* address, int64_t available) {
  static_assert(N * sizeof(T) % 16 == 0);
  return available >= N && reinterpret_cast<uintptr_t>(address) % 16 == 0;
}

// Values as they lie in memory. A thread waits for a load only when it widens them, so it can have several under way.
template <class T, int N = kGroup>
struct Fetched {
  static constexpr int kWords = N * sizeof(T) / 4;

  BERT_DEVICE Floats<N> widen() const {
    Floats<N> result;
    unrolled<N>([&](int i) {
      if constexpr (std::is_same_v<T, float>) {
        result[i] = __uint_as_float(words[i]);
      } else {
        result[i] = unpack<T>(words[i / 2], i % 2);
      }
    });
    return result;
  }

  uint32_t words[kWords] = {};
};

// The address must be aligned to 16 bytes, and all N values must exist.
template <int N = kGroup, class T>
BERT_DEVICE Fetched<T, N> fetch_whole(const T* from) {
  Fetched<T, N> result;
  unrolled<Fetched<T, N>::kWords / 4>([&](int i) {
    const uint4 four = reinterpret_cast<const uint4*>(from)[i];
    uint32_t* words = result.words + 4 * i;
    words[0] = four.x, words[1] = four.y, words[2] = four.z, words[3] = four.w;
  });
  return result;
}

template <int N = kGroup, class T>
BERT_DEVICE Fetched<T, N> fetch(const T* from, int64_t available) {
  if (moves_whole<N>(from, available)) return fetch_whole<N>(from);
  using Bits = std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>;
  constexpr int kPerWord = 4 / sizeof(T);
  Fetched<T, N> result;
  unrolled<N>([&](int i) {
    const uint32_t bits = i < available ? reinterpret_cast<const Bits*>(from)[i] : 0;
    result.words[i / kPerWord] |= bits << (16 * (i % kPerWord));
  });
  return result;
}

template <int N = kGroup, class T>
BERT_DEVICE Floats<N> load_whole(const T* from) {
  return fetch_whole<N>(from).widen();
}

template <int N = kGroup, class T>
BERT_DEVICE Floats<N> load(const T* from, int64_t available) {
  return fetch<N>(from, available).widen();
}

// This is PTX because nvcc would split a plain assignment, to share code with the stores of single values.
BERT_DEVICE void store_words(void* to, const uint32_t (&words)[4]) {
  asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(to)), "r"(words[0]),
               "r"(words[1]), "r"(words[2]), "r"(words[3])
               : "memory");
}

template <int N, class T>
BERT_DEVICE void store_whole(T* to, const Floats<N>& v) {
  constexpr int kPerAccess = 16 / sizeof(T);
  unrolled<N / kPerAccess>([&](int access) {
    uint32_t words[4];
    unrolled<4>([&](int i) {
      if constexpr (std::is_same_v<T, float>) {
        words[i] = __float_as_uint(v[4 * access + i]);
      } else {
        words[i] = pack<T>(v[8 * access + 2 * i], v[8 * access + 2 * i + 1]);
      }
    });
    store_words(to + access * kPerAccess, words);
  });
}

template <int N, class T>
BERT_DEVICE void store(T* to, const Floats<N>& v, int64_t available) {
  if (moves_whole<N>(to, available)) return store_whole(to, v);
  unrolled<N>([&](int i) {
    if (i < available) to[i] = static_cast<T>(v[i]);
  });
}

// A thread's group of columns in one row.
template <class T>
BERT_DEVICE Fetched<T> fetch_group(const Tensor& tensor, int64_t row, int64_t column) {
  return fetch(tensor.row<T>(row) + column, tensor.cols - column);
}

template <class T>
BERT_DEVICE Floats<> load_group(const Tensor& tensor, int64_t row, int64_t column) {
  return fetch_group<T>(tensor, row, column).widen();
}

template <class T>
BERT_DEVICE void store_group(const Tensor& tensor, int64_t row, int64_t column, const Floats<>& values) {
  store(tensor.row<T>(row) + column, values, tensor.cols - column);
}

// A group of fp32 values fills a 32-byte sector of memory, and a thread needs two accesses to move it. Each access
// would use only half of every sector that it touches. So two neighbouring lanes share their two groups: the even lane
// takes the first half of each, and the odd lane the second. That is the paired form.
//
// Arithmetic on single values works in either form. swap_halves() turns one into the other.
BERT_DEVICE int paired_offset(int half) { return kGroup * half - static_cast<int>(threadIdx.x % 2) * 4; }

BERT_DEVICE Floats<> load_paired(const float* group, int64_t available) {
  Floats<> result;
  unrolled<2>([&](int half) {
    const Floats<4> four = load<4>(group + paired_offset(half), available - paired_offset(half));
    unrolled<4>([&](int i) { result[4 * half + i] = four[i]; });
  });
  return result;
}

BERT_DEVICE void store_paired(float* group, const Floats<>& v, int64_t available) {
  unrolled<2>([&](int half) {
    const Floats<4> four{{v[4 * half], v[4 * half + 1], v[4 * half + 2], v[4 * half + 3]}};
    store(group + paired_offset(half), four, available - paired_offset(half));
  });
}

// All lanes of a warp must call this together.
template <int N>
BERT_DEVICE Floats<N> swap_halves(Floats<N> v) {
  const bool odd = threadIdx.x % 2 != 0;
  unrolled<N / 2>([&](int i) {
    const float received = from_other_lane(odd ? v[i] : v[N / 2 + i], 1);
    v[i] = odd ? received : v[i];
    v[N / 2 + i] = odd ? v[N / 2 + i] : received;
  });
  return v;
}

// Calls body(i, fetch(i)) for i = first, first + step... below `end`, with kAhead fetches under way at a time.
// An H100 needs megabytes of loads in flight to reach its bandwidth, which one load per thread seldom gives.
template <int kAhead, class Fetch, class Body>
BERT_DEVICE void for_each_fetched(int first, int end, int step, const Fetch& fetch, const Body& body) {
  decltype(fetch(0)) ahead[kAhead] = {};
  unrolled<kAhead>([&](int slot) {
    if (first + slot * step < end) ahead[slot] = fetch(first + slot * step);
  });
#pragma unroll 1
  for (; first < end; first += kAhead * step) {
    unrolled<kAhead>([&](int slot) {
      const int i = first + slot * step;
      if (i >= end) return;
      body(i, ahead[slot]);
      // Not before the body: the load would go to other registers, and copying it here would wait for it.
      if (i + kAhead * step < end) ahead[slot] = fetch(i + kAhead * step);
    });
  }
}

// The kAhead that keeps 64 bytes a thread in flight, when each fetch takes a group from this many tensors.
template <class T, int kTensors>
constexpr int kFetchesAhead = 64 / (kTensors * kGroup * sizeof(T));

template <class T>
struct FetchedPair {
  Fetched<T> first, second;
};

}  // namespace bert::cuda
