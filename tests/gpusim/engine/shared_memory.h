// A block's shared memory, with the history that shows races and reads of unwritten bytes.
//
// A clock ticks at every barrier and __syncwarp, and each cell remembers who last wrote and read it, and when. Two
// accesses race if one writes and nothing has ordered their threads in between, whatever result came out.
// Shuffles and votes order nothing: PTX gives them no memory ordering.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "engine/kernel.h"
#include "engine/warp.h"

namespace gpusim {

class SharedMemory {
 public:
  // Converts to true if the access is wrong.
  struct Problem {
    const char* cause = nullptr;
    int other_thread = -1;

    explicit operator bool() const { return cause != nullptr; }
  };

  SharedMemory(const Kernel& kernel, size_t dynamic_bytes, unsigned threads);

  void start_block() { block_start_ = barrier_time_ = ++now_; }
  void synchronise_block() { barrier_time_ = ++now_; }
  void synchronise_lanes(unsigned warp, LaneMask lanes, bool whole_warp);

  static uint32_t offset_of(uint64_t address) { return address & ((1U << kSharedTagShift) - 1); }
  bool in_bounds(uint64_t address, unsigned size) const {
    const uint64_t tag = address >> kSharedTagShift;
    return tag < arrays_.size() && offset_of(address) >= arrays_[tag].begin &&
           offset_of(address) + size <= arrays_[tag].end;
  }
  std::string describe(uint64_t address) const;
  uint8_t* data(uint32_t offset) { return bytes_.data() + offset; }

  // Call before accesses of this size. Cells start 16 bytes wide and split when a narrower access comes.
  void resolve(unsigned size) {
    while (size < 1U << cell_shift_) split_cells();
  }

  // `own_lane` is the thread's bit in its warp, or 0 for ldmatrix, which is over for the whole warp once it returns.
  [[gnu::always_inline]] Problem read(uint32_t offset, unsigned size, unsigned thread, LaneMask own_lane) {
    const auto warp = static_cast<uint16_t>(thread / kWarpSize);
    for (Cell *cell = cell_at(offset), *end = cell_at(offset + size); cell != end; ++cell) {
      if (!is_settled(*cell, warp)) [[unlikely]] {
        if (const Problem problem = check_last_write(*cell, thread)) return problem;
      }
      note_read(*cell, warp, own_lane);
    }
    return {};
  }

  // One read of the same bytes by these lanes of a warp. False, with nothing noted, if each needs its own check.
  bool read_together(uint32_t offset, unsigned size, uint16_t warp, LaneMask lanes) {
    const std::span cells(cell_at(offset), cell_at(offset + size));
    if (!std::ranges::all_of(cells, [&](const Cell& cell) { return is_settled(cell, warp); })) return false;
    for (Cell& cell : cells) note_read(cell, warp, lanes);
    return true;
  }

  Problem write(uint32_t offset, unsigned size, unsigned thread, const uint8_t* value);
  Problem update_atomically(uint32_t offset, unsigned size, unsigned thread);
  Problem begin_copy(uint32_t offset, unsigned size, unsigned thread);
  void finish_copy(const PendingCopy& copy, unsigned thread);

 private:
  static constexpr uint32_t kInFlight = UINT32_MAX;  // as a write time
  static constexpr uint16_t kSeveral = 0xffff;       // readers of different warps, or writers of one value
  static constexpr uint16_t kAtomics = 0xfffe;       // as a writer

  struct Cell {
    uint32_t write_time;
    uint32_t read_time;
    LaneMask reader_lanes;
    uint16_t reader_warp;
    uint16_t writer;
  };

  // When the whole warp, and each pair of its lanes, last met at a __syncwarp.
  struct WarpClock {
    uint32_t synchronised;
    uint32_t pairs[kWarpSize][kWarpSize];
  };

  Cell* cell_at(uint32_t offset) { return cells_.data() + (offset >> cell_shift_); }

  // Whether the last write is ordered before whatever any lane of this warp does now.
  bool is_settled(const Cell& cell, uint16_t warp) const {
    return cell.write_time >= block_start_ &&
           (cell.write_time < barrier_time_ ||
            (cell.writer / kWarpSize == warp && cell.write_time < warps_[warp].synchronised));
  }

  void note_read(Cell& cell, uint16_t warp, LaneMask lanes) {
    if (cell.read_time < barrier_time_) {
      cell.reader_warp = warp;
      cell.reader_lanes = 0;
    } else if (cell.reader_warp != warp) {
      cell.reader_warp = kSeveral;
    } else if (cell.read_time < warps_[warp].synchronised) {
      cell.reader_lanes = 0;
    }
    cell.reader_lanes |= lanes;
    cell.read_time = now_;
  }

  void split_cells();
  bool ordered(unsigned earlier_thread, uint32_t time, unsigned thread) const;
  Problem check_last_write(const Cell& cell, unsigned thread) const;
  Problem check_last_reads(const Cell& cell, unsigned thread) const;
  Problem check_overwrite(const Cell& cell, unsigned thread) const;

  std::vector<SharedArray> arrays_;
  std::vector<uint8_t> bytes_;
  std::vector<Cell> cells_;
  std::vector<WarpClock> warps_;
  unsigned cell_shift_ = 4;
  uint32_t now_ = 0;
  uint32_t block_start_ = 0;
  uint32_t barrier_time_ = 0;
};

}  // namespace gpusim
