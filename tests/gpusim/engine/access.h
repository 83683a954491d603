// The one gate between instructions and memory. Every check, and any count of traffic, belongs behind it. Only a sound
// load of a kernel parameter bypasses it.
#pragma once

#include "engine/kernel.h"
#include "engine/warp.h"

namespace gpusim {

enum class Action : uint8_t { kLoad, kStore, kAtomic, kMatrixLoad, kBeginCopy };

// One instruction's access by a warp. The arrays are per lane, and valid for `lanes` only.
struct Access {
  Access(Space where, Action what, unsigned bytes, LaneMask who)
      : space(where), action(what), size(bytes), lanes(who) {}

  void set_addresses(const Warp& warp, Reg base, int64_t offset) {
    const uint64_t* bases = warp.lanes<uint64_t>(base);
    for (int lane = 0; lane < kWarpSize; ++lane) address[lane] = bases[lane] + offset;
    // Shared addresses are 32 bits wide, and the compiler lets them wrap.
    if (space == Space::kShared) {
      for (uint64_t& each : address) each = static_cast<uint32_t>(each);
    }
  }

  Space space;
  Action action;
  unsigned size;  // a power of two up to 16, and the alignment required
  LaneMask lanes;
  const uint32_t* lengths = nullptr;  // if set, a global load takes only this many bytes of `size`
  alignas(64) uint64_t address[kWarpSize];
  alignas(64) uint8_t value[kWarpSize][16];  // what a store writes
  uint8_t* host[kWarpSize];                  // the result: where the bytes are
};

// Faults if the access is wrong. Otherwise performs a store, and leaves other actions to finish through `host`.
void perform(Warp& warp, const Instruction& instruction, Access& access);

}  // namespace gpusim
