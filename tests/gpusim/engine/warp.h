// One warp's registers and control flow.
//
// Lanes that disagree at a branch split into paths. The path at the lowest instruction runs first, and paths merge
// where they meet. That is only for speed: no check assumes that lanes run in step.
#pragma once

#include <cstring>
#include <string>
#include <vector>

#include "engine/kernel.h"

namespace gpusim {

class Block;

// A cp.async between its issue and its wait.
struct PendingCopy {
  std::array<uint8_t, 16> data;
  uint32_t shared_offset;
  uint32_t group;
  uint8_t size;
  uint8_t lane;
};

class Warp {
 public:
  Warp(Block& owner, unsigned first);

  // Rewinds to the first instruction, for a new block.
  void restart();
  // Runs until every lane has exited or waits at a block barrier.
  void run();
  bool finished() const { return live_ == 0; }
  // The barrier at which this unfinished warp waits.
  const Instruction& barrier() const;
  void pass_barrier();

  template <class T>
  T* lanes(Reg reg) const {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8);
    return static_cast<T*>(__builtin_assume_aligned(file_ + reg, 64));
  }

  template <class T>
  void write(Reg reg, const T (&values)[kWarpSize], LaneMask mask) {
    if (mask == kAllLanes) {
      std::memcpy(lanes<T>(reg), values, sizeof(values));
    } else {
      write_some(reg, values, sizeof(T), mask);
    }
  }

  template <class T>
  void fill(Reg reg, T value, LaneMask mask) {
    alignas(64) T values[kWarpSize];
    for (T& each : values) each = value;
    write(reg, values, mask);
  }

  LaneMask true_lanes(Reg predicate) const;
  LaneMask live_lanes() const { return live_; }
  [[noreturn]] void fault(const Instruction& instruction, int lane, const std::string& cause) const;

  Block& block;
  const unsigned first_thread;
  std::vector<PendingCopy> pending_copies;
  std::array<uint32_t, kWarpSize> committed_groups{};

 private:
  enum class State : uint8_t { kReady, kAwaitingLanes, kAtBarrier };
  struct Path {
    uint32_t position;
    LaneMask lanes;
    State state;
  };
  struct alignas(64) CacheLine {
    uint8_t bytes[64];
  };

  void write_some(Reg reg, const void* values, size_t lane_bytes, LaneMask mask);
  LaneMask guarded(const Instruction& instruction, LaneMask active) const;
  LaneMask members(const Instruction& instruction, LaneMask active) const;
  void run_path(Path path, uint32_t next_path_position);
  void transfer_control(uint32_t position, LaneMask active);
  void park(uint32_t position, LaneMask mask, State state = State::kReady);
  bool release_split_warp_sync();

  const Kernel& kernel_;
  std::vector<CacheLine> storage_;
  uint8_t* file_;
  LaneMask launched_;
  LaneMask live_ = 0;
  std::vector<Path> paths_;  // ordered by position
};

}  // namespace gpusim
