#include "engine/warp.h"

#include <algorithm>

#include "engine/block.h"
#include "engine/counters.h"
#include "machine/report.h"

namespace gpusim {
namespace {

template <class T>
void blend(T* __restrict target, const T* __restrict values, LaneMask mask) {
  for (T lane = 0; lane < kWarpSize; ++lane) {
    const T take = 0 - (T{mask} >> lane & 1);
    target[lane] = (values[lane] & take) | (target[lane] & ~take);
  }
}

}  // namespace

Warp::Warp(Block& owner, unsigned first)
    : block(owner),
      first_thread(first),
      kernel_(owner.kernel),
      storage_(kernel_.register_file_bytes / sizeof(CacheLine)),
      file_(reinterpret_cast<uint8_t*>(storage_.data())),
      launched_(kAllLanes >> (kWarpSize - std::min<unsigned>(kWarpSize, owner.threads - first))) {
  for (const Constant& constant : kernel_.constants) {
    if (constant.wide) {
      fill(constant.reg, constant.bits, kAllLanes);
    } else {
      fill(constant.reg, static_cast<uint32_t>(constant.bits), kAllLanes);
    }
  }
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const ThreadPlace place = block.place_of(first_thread + lane);
    for (const SpecialRegister& special : kernel_.specials) lanes<uint32_t>(special.reg)[lane] = special.value(place);
  }
}

void Warp::restart() {
  const ThreadPlace place = block.place_of(first_thread);
  for (const SpecialRegister& special : kernel_.specials) {
    if (special.per_block) fill(special.reg, special.value(place), kAllLanes);
  }
  live_ = launched_;
  paths_.assign(1, {0, live_, State::kReady});
  pending_copies.clear();
  committed_groups.fill(0);
}

void Warp::run() {
  do {
    for (auto path = paths_.begin(); path != paths_.end();) {
      if (path->state != State::kReady) {
        ++path;
        continue;
      }
      const Path taken = *path;
      path = paths_.erase(path);
      run_path(taken, path == paths_.end() ? UINT32_MAX : path->position);
      path = paths_.begin();
    }
  } while (release_split_warp_sync());

  for (const Path& path : paths_) {
    const Instruction& instruction = kernel_.code[path.position];
    const bool at_barrier = path.state == State::kAtBarrier;
    // bar.sync is an aligned barrier: whole warps may have exited, but a warp that comes must come whole.
    const LaneMask missing = (at_barrier ? launched_ : members(instruction, path.lanes)) & ~path.lanes;
    if (missing == 0) continue;
    fault(instruction, std::countr_zero(path.lanes),
          fmt::format("divergent {}: lanes {:#010x} of this warp never arrive",
                      at_barrier ? "barrier" : "warp-level instruction", missing));
  }
}

void Warp::run_path(Path path, uint32_t next_path_position) {
  const Instruction* code = kernel_.code.data();
  // A warp that has not split, and is not being counted, need not stop where its lanes stay together.
  const bool runs_on = paths_.empty() && block.counters == nullptr;
  uint32_t position = path.position;
  while (position != next_path_position) {
    const Instruction& instruction = code[position];
    const LaneMask active = instruction.guard == kNoReg ? path.lanes : guarded(instruction, path.lanes);
    if (instruction.flow == Flow::kNext) [[likely]] {
      if (active != 0) instruction.run(*this, instruction, active);
      ++position;
    } else if (runs_on && instruction.flow == Flow::kBranch && (active == 0 || active == path.lanes)) {
      position = active == 0 ? position + 1 : kernel_.labels[instruction.immediate];
    } else if (runs_on && instruction.flow == Flow::kCollective && active == path.lanes &&
               (members(instruction, active) & ~active) == 0) {
      instruction.run(*this, instruction, active);
      ++position;
    } else {
      break;
    }
  }
  if (block.counters != nullptr) [[unlikely]] {
    block.counters->count_run(path.position, position);
  }
  if (position == next_path_position) return park(position, path.lanes);
  transfer_control(position, path.lanes);
}

void Warp::transfer_control(uint32_t position, LaneMask active) {
  const Instruction& instruction = kernel_.code[position];
  const LaneMask taken = instruction.guard == kNoReg ? active : guarded(instruction, active);
  if (block.counters != nullptr) [[unlikely]] {
    // Lanes that must wait for others come here again with them.
    const bool gathers = instruction.flow == Flow::kCollective || instruction.flow == Flow::kWarpSync;
    if (!gathers || (members(instruction, taken) & ~taken) == 0) block.counters->count_control(*this, position);
  }
  if (taken != active) park(position + 1, active & ~taken);
  if (taken == 0) return;
  switch (instruction.flow) {
    case Flow::kBranch:
      return park(kernel_.labels[instruction.immediate], taken);
    case Flow::kJumpTable:
      return for_each_lane(taken, [&](int lane) {
        const std::vector<uint32_t>& table = kernel_.jump_tables[instruction.immediate];
        const uint32_t index = lanes<uint32_t>(instruction.operand[0])[lane];
        if (index >= table.size()) fault(instruction, lane, fmt::format("branch index {} is out of range", index));
        park(kernel_.labels[table[index]], 1U << lane);
      });
    case Flow::kExit:
      live_ &= ~taken;
      for (Path& path : paths_) {
        if (path.state == State::kAwaitingLanes) path.state = State::kReady;  // nobody waits for an exited lane
      }
      return;
    case Flow::kBarrier:
      return park(position, taken, State::kAtBarrier);
    default:
      if ((members(instruction, taken) & ~taken) != 0) return park(position, taken, State::kAwaitingLanes);
      instruction.run(*this, instruction, taken);
      return park(position + 1, taken);
  }
}

void Warp::park(uint32_t position, LaneMask mask, State state) {
  auto path = paths_.begin();
  while (path != paths_.end() && path->position < position) ++path;
  if (path != paths_.end() && path->position == position) {
    *path = {position, path->lanes | mask, State::kReady};  // if it was waiting, it looks again
  } else {
    paths_.insert(path, {position, mask, state});
  }
}

// A __syncwarp in one arm of a branch may pair with another in the other arm.
bool Warp::release_split_warp_sync() {
  for (const Path& candidate : paths_) {
    const Instruction& instruction = kernel_.code[candidate.position];
    if (instruction.flow != Flow::kWarpSync) continue;
    const LaneMask wanted = members(instruction, candidate.lanes);
    const auto takes_part = [&](const Path& path) {
      const Instruction& other = kernel_.code[path.position];
      return other.flow == Flow::kWarpSync && members(other, path.lanes) == wanted;
    };
    LaneMask arrived = 0;
    for (const Path& path : paths_) arrived |= takes_part(path) ? path.lanes : 0;
    if (arrived != wanted) continue;
    block.shared.synchronise_lanes(first_thread / kWarpSize, arrived, arrived == live_);
    for (const Path& path : std::exchange(paths_, {})) {
      park(path.position + (takes_part(path) ? 1 : 0), path.lanes);
    }
    return true;
  }
  return false;
}

const Instruction& Warp::barrier() const { return kernel_.code[paths_.front().position]; }

void Warp::pass_barrier() {
  const Instruction& instruction = barrier();
  if (instruction.run != nullptr) instruction.run(*this, instruction, live_);
  paths_.front() = {paths_.front().position + 1, live_, State::kReady};
}

LaneMask Warp::true_lanes(Reg predicate) const {
  const uint32_t* values = lanes<uint32_t>(predicate);
  LaneMask mask = 0;
  // A lane that is not active may hold anything, so only the lowest bit of each counts.
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) mask |= (values[lane] & 1) << lane;
  return mask;
}

LaneMask Warp::guarded(const Instruction& instruction, LaneMask active) const {
  const LaneMask mask = true_lanes(instruction.guard);
  return active & (instruction.guard_negated ? ~mask : mask);
}

// The live lanes that the active ones name in their member masks.
LaneMask Warp::members(const Instruction& instruction, LaneMask active) const {
  const uint32_t* masks = lanes<uint32_t>(instruction.operand[instruction.operands - 1]);
  LaneMask named = 0;
  LaneMask name_themselves = 0;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    named |= masks[lane] & (0 - (active >> lane & 1));
    name_themselves |= masks[lane] & 1U << lane;
  }
  if (const LaneMask strangers = active & ~name_themselves; strangers != 0) {
    fault(instruction, std::countr_zero(strangers), "the thread is not in its own member mask");
  }
  return named & live_;
}

void Warp::write_some(Reg reg, const void* values, size_t lane_bytes, LaneMask mask) {
  if (lane_bytes == 8) {
    blend(lanes<uint64_t>(reg), static_cast<const uint64_t*>(values), mask);
  } else {
    blend(lanes<uint32_t>(reg), static_cast<const uint32_t*>(values), mask);
  }
}

void Warp::fault(const Instruction& instruction, int lane, const std::string& cause) const {
  const ThreadPlace place = block.place_of(first_thread + lane);
  const auto text = [](const Dim& d) { return fmt::format("({}, {}, {})", d[0], d[1], d[2]); };
  fail("{}\n  kernel {}\n  block {}, thread {}\n  {}", cause, kernel_name(kernel_), text(place.block_index),
       text(place.thread_index), describe_origin(kernel_, kernel_.origins[instruction.origin]));
}

}  // namespace gpusim
