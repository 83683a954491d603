// Copies from global to shared memory that are under way while the tensor cores work. A copy is started, and later it
// lands.
//
// From sm_80 on, the values go straight to shared memory, so a tile needs two stages that take turns. On older cards
// they wait in registers until they land, and one stage is enough.
#pragma once

#include "kernels/cuda/shared_tile.cuh"

namespace bert::cuda {

constexpr int stages_on(int generation) { return generation >= 80 ? 2 : 1; }
constexpr int kStages = stages_on(kGeneration);
constexpr bool kCopiesDirectly = kStages == 2;

// The copy of one float or uint4. A source that is not `real` is not read, and gives zeros.
template <class Value>
class Copy {
 public:
  BERT_DEVICE void start(void* to, const void* from, bool real) {
    if constexpr (!kCopiesDirectly) {
      value_ = real ? *static_cast<const Value*>(from) : Value{};
    } else if constexpr (sizeof(Value) == 16) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
                   "r"(real ? 16 : 0)
                   : "memory");
    } else {
      asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared_address(to)), "l"(from),
                   "r"(real ? 4 : 0)
                   : "memory");
    }
  }

  BERT_DEVICE void land(void* to) const {
    if constexpr (!kCopiesDirectly) *static_cast<Value*>(to) = value_;
  }

 private:
  Value value_ = {};
};

// One thread's share of a tile: the same chunk of every few rows.
template <class T, int D, int kRows, int kThreads>
class TileCopy {
 public:
  using Tile = SharedTile<T, D, kRows>;
  static constexpr int kRowsAtOnce = kThreads / Tile::kChunks;
  static constexpr int kTurns = kRows / kRowsAtOnce;

  static BERT_DEVICE int row(uint32_t thread) { return static_cast<int>(thread / Tile::kChunks); }
  static BERT_DEVICE int chunk(uint32_t thread) { return static_cast<int>(thread % Tile::kChunks); }
  static BERT_DEVICE T* place(Tile& tile, uint32_t thread, int turn) {
    return reinterpret_cast<T*>(tile.bytes + Tile::moved(Tile::offset(row(thread), chunk(thread)), turn * kRowsAtOnce));
  }

  // Rows from `first` on, with zeros past the sequence's end.
  BERT_DEVICE void start(Tile& tile, HeadRows<T> rows, int first, int length, uint32_t thread = threadIdx.x) {
    T* from = rows.at(first + row(thread), 8 * chunk(thread));
    unrolled<kTurns>([&](int turn) {
      copies_[turn].start(place(tile, thread, turn), from, turn * kRowsAtOnce < length - first - row(thread));
      from = rows.below(from, kRowsAtOnce);
    });
  }

  BERT_DEVICE void land(Tile& tile) const {
    unrolled<kTurns>([&](int turn) { copies_[turn].land(place(tile, threadIdx.x, turn)); });
  }

 private:
  Copy<uint4> copies_[kTurns];
};

// Call this before copies land on a tile that has been in use.
BERT_DEVICE void leave_stage() {
  if constexpr (!kCopiesDirectly) __syncthreads();
}

// After this, a thread can read what it has copied and landed itself.
BERT_DEVICE void await_own_copies() {
  if constexpr (kCopiesDirectly) asm volatile("cp.async.wait_all;" ::: "memory");
}

// After this, it can read the whole block's, and all threads have left the tiles that they were reading.
BERT_DEVICE void await_copies() {
  await_own_copies();
  __syncthreads();
}

}  // namespace bert::cuda
