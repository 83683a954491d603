// What one launch does, for the profile. docs/simulator.md describes the counts.
//
// A request is one memory instruction of one warp, and an atomic counts as both a read and a write. An instruction with
// a false guard counts, and a warp that has diverged counts once for each path. `in_loops` counts only the instructions
// that control can come back to, and `conflicts` lists each PTX line that had a bank conflict.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "engine/access.h"
#include "machine/profile.h"

namespace gpusim {

// One direction of a launch's global traffic.
class Traffic {
 public:
  void count(const Access& access, LaneMask lanes);
  JsonObject json() const;

 private:
  static constexpr uint64_t kSectorBytes = 32;
  static constexpr uint64_t kPageSectors = 1024;

  struct Requests {
    uint64_t count = 0, bytes = 0, sectors = 0;
  };

  std::array<Requests, 5> by_width_{};                                      // of 1, 2, 4, 8 and 16 bytes
  std::unordered_map<uint64_t, std::array<uint32_t, kPageSectors>> pages_;  // a bit for each byte touched
};

class Counters {
 public:
  explicit Counters(const Kernel& kernel);

  // A warp, or part of one, ran the instructions from `begin` up to `end`.
  void count_run(uint32_t begin, uint32_t end) { ++runs_[begin], --runs_[end]; }
  // The same for one that is not Flow::kNext.
  void count_control(const Warp& warp, uint32_t position);
  void count_access(const Warp& warp, const Instruction& instruction, const Access& access, Space space,
                    LaneMask lanes);

  void add_to(JsonObject& record) const;

 private:
  struct Site {
    std::string_view opcode;  // empty if the instruction only continues the PTX statement before it
    uint64_t shared_requests = 0;
    uint64_t conflicts = 0;
  };

  const Kernel& kernel_;
  std::vector<Site> sites_;
  std::vector<int64_t> runs_;  // how many more times each instruction ran than the one before it
  Traffic reads_, writes_;
  uint64_t local_requests_ = 0;
  uint64_t copied_bytes_ = 0;
  uint64_t overlapped_bytes_ = 0;
  std::array<uint64_t, kWarpSize> copied_since_product_{};  // by warp
};

}  // namespace gpusim
