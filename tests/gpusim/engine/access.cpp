#include "engine/access.h"

#include <algorithm>
#include <cstring>

#include "engine/block.h"
#include "engine/counters.h"
#include "machine/report.h"

namespace gpusim {
namespace {

// The size is a template argument so that copies and masks compile to single instructions.
template <unsigned kSize>
class Gate {
 public:
  Gate(Warp& warp, const Instruction& instruction, Access& access)
      : warp_(warp), block_(warp.block), instruction_(instruction), access_(access) {}

  void perform() {
    check_alignment();
    if (access_.space != Space::kGeneric) return perform_in(access_.space, access_.lanes);
    for (LaneMask left = access_.lanes; left != 0;) {
      const uint64_t window = access_.address[std::countr_zero(left)] >> kWindowShift;
      const bool special =
          window > static_cast<uint64_t>(Space::kGlobal) && window <= static_cast<uint64_t>(Space::kParam);
      const Space space = special ? static_cast<Space>(window) : Space::kGlobal;
      LaneMask together = 0;
      for_each_lane(left, [&](int lane) {
        if (access_.address[lane] >> kWindowShift != window) return;
        access_.address[lane] -= window_of(space);
        together |= 1U << lane;
      });
      perform_in(space, together);
      left &= ~together;
    }
  }

 private:
  void check_alignment() const {
    LaneMask misaligned = 0;
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      misaligned |= static_cast<uint32_t>(access_.address[lane] % kSize != 0) << lane;
    }
    misaligned &= access_.lanes;
    if (misaligned == 0) return;
    const int lane = std::countr_zero(misaligned);
    fault(lane, "misaligned access", fmt::format("address {:#x}", access_.address[lane]));
  }

  void perform_in(Space space, LaneMask lanes) {
    if (block_.counters != nullptr) [[unlikely]] {
      block_.counters->count_access(warp_, instruction_, access_, space, lanes);
    }
    if (space == Space::kGlobal) {
      if (access_.action == Action::kLoad) return global<Action::kLoad>(lanes);
      if (access_.action == Action::kStore) return global<Action::kStore>(lanes);
      if (access_.action == Action::kAtomic) return global<Action::kAtomic>(lanes);
    }
    if (space == Space::kShared) {
      block_.shared.resolve(kSize);
      if (access_.action == Action::kLoad && broadcast(lanes)) return;
      if (access_.action == Action::kLoad) return shared<Action::kLoad>(lanes);
      if (access_.action == Action::kMatrixLoad) return shared<Action::kMatrixLoad>(lanes);
      if (access_.action == Action::kStore) return shared<Action::kStore>(lanes);
      if (access_.action == Action::kAtomic) return shared<Action::kAtomic>(lanes);
      return shared<Action::kBeginCopy>(lanes);
    }
    const bool allowed =
        access_.action == Action::kLoad || (access_.action == Action::kStore && space == Space::kLocal);
    if (!allowed) warp_.fault(instruction_, std::countr_zero(lanes), "the address is in the wrong state space");
    for_each_lane(lanes, [&](int lane) { private_memory(space, lane); });
  }

  template <Action kAction>
  void global(LaneMask lanes) {
    // A fence followed by an atomic is how one block hands its results to another.
    const bool may_race = !instruction_.is_volatile && !(block_.launch_has_fenced && block_.used_global_atomic);
    const uint32_t serial = block_.serial;
    const uint32_t first_serial = block_.first_serial;
    const uint32_t* lengths = access_.lengths;
    Allocation allocation = block_.recent_allocation;
    for_each_lane(lanes, [&](int lane) {
      const unsigned length = lengths != nullptr ? lengths[lane] : kSize;
      if (!allocation.contains(access_.address[lane], length)) [[unlikely]] {
        allocation = block_.recent_allocation = look_up(lane, length);
      }
      const size_t offset = access_.address[lane] - allocation.address;
      const auto bytes = static_cast<uint16_t>(((1U << length) - 1) << offset % kGranuleBytes);
      Granule& granule = allocation.granules[offset / kGranuleBytes];
      uint8_t* host = access_.host[lane] = allocation.data + offset;
      if (granule.block != serial) {
        const bool same_launch = granule.block >= first_serial;
        granule.earlier_reads = same_launch ? granule.earlier_reads | granule.reads : 0;
        granule.earlier_writes = same_launch ? granule.earlier_writes | granule.writes : 0;
        granule.reads = granule.writes = 0;
        granule.block = serial;
      }
      if constexpr (kAction == Action::kStore) {
        if (((granule.earlier_reads | granule.earlier_writes) & bytes) != 0 && may_race) [[unlikely]] {
          // Blocks that store the same value, such as a flag, agree on the outcome.
          if ((granule.earlier_reads & bytes) != 0 || std::memcmp(host, access_.value[lane], kSize) != 0) {
            global_fault(lane, "race between blocks: write to what another block of this launch read or wrote");
          }
        }
        granule.written |= bytes;
        granule.writes |= bytes;
        std::memcpy(host, access_.value[lane], kSize);
      } else {
        if ((granule.written & bytes) != bytes) global_fault(lane, "read of unwritten global memory");
        if ((granule.earlier_writes & bytes) != 0 && may_race) {
          global_fault(lane, "race between blocks: read of what another block of this launch wrote");
        }
        if (kAction == Action::kLoad && may_race) granule.reads |= bytes;
      }
    });
    if (kAction == Action::kAtomic) block_.used_global_atomic = true;
  }

  [[gnu::noinline]] const Allocation& look_up(int lane, unsigned length) const {
    const Allocation* allocation = find_allocation(access_.address[lane]);
    if (allocation == nullptr || !allocation->contains(access_.address[lane], length)) {
      global_fault(lane, "out-of-bounds global access");
    }
    if (!allocation->reachable_from(block_.launch.device)) global_fault(lane, "access to another GPU's memory");
    return *allocation;
  }

  // The short way for a shared load in which every lane names the same bytes. False if it does not apply.
  bool broadcast(LaneMask lanes) {
    if (lanes == 0) return false;
    const uint64_t address = access_.address[std::countr_zero(lanes)];
    LaneMask others = 0;
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      others |= static_cast<uint32_t>(access_.address[lane] != address) << lane;
    }
    SharedMemory& memory = block_.shared;
    const uint32_t offset = SharedMemory::offset_of(address);
    if ((others & lanes) != 0 || !memory.in_bounds(address, kSize)) return false;
    if (!memory.read_together(offset, kSize, warp_.first_thread / kWarpSize, lanes)) return false;
    std::ranges::fill(access_.host, memory.data(offset));
    return true;
  }

  template <Action kAction>
  void shared(LaneMask lanes) {
    SharedMemory& memory = block_.shared;
    for_each_lane(lanes, [&](int lane) {
      if (!memory.in_bounds(access_.address[lane], kSize)) shared_fault(lane, {"out-of-bounds shared access"});
      const uint32_t offset = SharedMemory::offset_of(access_.address[lane]);
      const unsigned thread = warp_.first_thread + lane;
      SharedMemory::Problem problem;
      if constexpr (kAction == Action::kLoad || kAction == Action::kMatrixLoad) {
        problem = memory.read(offset, kSize, thread, kAction == Action::kLoad ? 1U << lane : 0);
      } else if constexpr (kAction == Action::kStore) {
        problem = memory.write(offset, kSize, thread, access_.value[lane]);
        std::memcpy(memory.data(offset), access_.value[lane], kSize);
      } else if constexpr (kAction == Action::kAtomic) {
        problem = memory.update_atomically(offset, kSize, thread);
      } else {
        problem = memory.begin_copy(offset, kSize, thread);
      }
      if (problem) shared_fault(lane, problem);
      access_.host[lane] = memory.data(offset);
    });
  }

  void private_memory(Space space, int lane) {
    const bool local = space == Space::kLocal;
    const size_t size = local ? block_.kernel.local_bytes : block_.launch.parameters.size();
    const uint64_t offset = access_.address[lane];
    if (offset >= size || offset + kSize > size) {
      fault(lane, local ? "out-of-bounds local access" : "out-of-bounds parameter access",
            fmt::format("offset {} of {} bytes", static_cast<int64_t>(offset), size));
    }
    uint8_t* base = local ? block_.local.data() + (warp_.first_thread + lane) * size
                          : const_cast<uint8_t*>(block_.launch.parameters.data());  // only loads come here
    access_.host[lane] = base + offset;
    if (access_.action == Action::kStore) std::memcpy(base + offset, access_.value[lane], kSize);
  }

  [[noreturn, gnu::noinline]] void global_fault(int lane, const char* cause) const {
    fault(lane, cause, describe_address(access_.address[lane]));
  }

  [[noreturn, gnu::noinline]] void shared_fault(int lane, SharedMemory::Problem problem) const {
    std::string where = block_.shared.describe(access_.address[lane]);
    if (problem.other_thread >= 0) where += fmt::format("; the other thread is number {}", problem.other_thread);
    fault(lane, problem.cause, where);
  }

  [[noreturn]] void fault(int lane, const char* cause, const std::string& where) const {
    warp_.fault(instruction_, lane, fmt::format("{}: {} bytes at {}", cause, kSize, where));
  }

  Warp& warp_;
  Block& block_;
  const Instruction& instruction_;
  Access& access_;
};

}  // namespace

void perform(Warp& warp, const Instruction& instruction, Access& access) {
  switch (access.size) {
    case 1:
      return Gate<1>(warp, instruction, access).perform();
    case 2:
      return Gate<2>(warp, instruction, access).perform();
    case 4:
      return Gate<4>(warp, instruction, access).perform();
    case 8:
      return Gate<8>(warp, instruction, access).perform();
    default:
      return Gate<16>(warp, instruction, access).perform();
  }
}

}  // namespace gpusim
