#include "engine/shared_memory.h"

#include <cstring>

#include "machine/report.h"

namespace gpusim {
namespace {

constexpr const char* kCopyInFlight = "shared memory is used before the wait for the cp.async that fills it";

}  // namespace

SharedMemory::SharedMemory(const Kernel& kernel, size_t dynamic_bytes, unsigned threads)
    : arrays_(kernel.shared_arrays), warps_(round_up(threads, kWarpSize) / kWarpSize) {
  SharedArray& dynamic = arrays_[kDynamicSharedTag];
  dynamic.end = dynamic.begin + dynamic_bytes;
  bytes_.resize(round_up(dynamic.end, 1U << cell_shift_));
  cells_.resize(bytes_.size() >> cell_shift_);
}

void SharedMemory::synchronise_lanes(unsigned warp, LaneMask lanes, bool whole_warp) {
  ++now_;
  WarpClock& clock = warps_[warp];
  if (whole_warp) {
    clock.synchronised = now_;
  } else {
    for_each_lane(lanes, [&](int a) { for_each_lane(lanes, [&](int b) { clock.pairs[a][b] = now_; }); });
  }
}

std::string SharedMemory::describe(uint64_t address) const {
  // Rounding finds the array that was meant when an index is negative.
  const uint64_t tag = (address + (1U << (kSharedTagShift - 1))) >> kSharedTagShift;
  if (tag == 0 || tag >= arrays_.size()) return fmt::format("shared address {:#x}, which is in no array", address);
  const SharedArray& array = arrays_[tag];
  return fmt::format("offset {} of the {}-byte shared array {}",
                     static_cast<int64_t>(address - (tag << kSharedTagShift) - array.begin), array.end - array.begin,
                     array.name);
}

void SharedMemory::split_cells() {
  std::vector<Cell> halves(2 * cells_.size());
  for (size_t i = 0; i < halves.size(); ++i) halves[i] = cells_[i / 2];
  cells_ = std::move(halves);
  --cell_shift_;
}

bool SharedMemory::ordered(unsigned earlier_thread, uint32_t time, unsigned thread) const {
  if (time < barrier_time_ || earlier_thread == thread) return true;
  if (earlier_thread / kWarpSize != thread / kWarpSize) return false;
  const WarpClock& clock = warps_[thread / kWarpSize];
  return time < clock.synchronised || time < clock.pairs[earlier_thread % kWarpSize][thread % kWarpSize];
}

SharedMemory::Problem SharedMemory::check_last_write(const Cell& cell, unsigned thread) const {
  if (cell.write_time < block_start_) {
    return {"read of unwritten shared memory (if another thread writes it later, a barrier is missing)"};
  }
  if (cell.write_time == kInFlight) return {kCopyInFlight, cell.writer};
  if (cell.writer == kSeveral || ordered(cell.writer, cell.write_time, thread)) return {};
  return {"shared-memory race: read after a write with no barrier between", cell.writer == kAtomics ? -1 : cell.writer};
}

SharedMemory::Problem SharedMemory::check_last_reads(const Cell& cell, unsigned thread) const {
  constexpr const char* kCause = "shared-memory race: write after a read with no barrier between";
  if (cell.read_time < barrier_time_) return {};
  if (cell.reader_warp == kSeveral) return {kCause};
  if (cell.reader_lanes == 0 && cell.reader_warp != thread / kWarpSize) return {kCause};
  Problem problem;
  for_each_lane(cell.reader_lanes, [&](int lane) {
    const int reader = cell.reader_warp * kWarpSize + lane;
    if (!ordered(reader, cell.read_time, thread)) problem = {kCause, reader};
  });
  return problem;
}

SharedMemory::Problem SharedMemory::check_overwrite(const Cell& cell, unsigned thread) const {
  if (cell.write_time == kInFlight) return {kCopyInFlight, cell.writer};
  if (ordered(cell.writer, cell.write_time, thread)) return {};
  return {"shared-memory race: two writes with no barrier between", cell.writer >= kAtomics ? -1 : cell.writer};
}

SharedMemory::Problem SharedMemory::write(uint32_t offset, unsigned size, unsigned thread, const uint8_t* value) {
  for (Cell *cell = cell_at(offset), *end = cell_at(offset + size); cell != end; ++cell) {
    if (const Problem problem = check_last_reads(*cell, thread)) return problem;
    const Problem clash = check_overwrite(*cell, thread);
    // Threads that store the same value, such as a flag, agree on the outcome.
    if (clash && (cell->write_time == kInFlight || std::memcmp(data(offset), value, size) != 0)) return clash;
    cell->writer = clash ? kSeveral : thread;
    cell->write_time = now_;
  }
  return {};
}

SharedMemory::Problem SharedMemory::update_atomically(uint32_t offset, unsigned size, unsigned thread) {
  for (Cell *cell = cell_at(offset), *end = cell_at(offset + size); cell != end; ++cell) {
    if (const Problem problem = check_last_reads(*cell, thread)) return problem;
    if (cell->writer != kAtomics || cell->write_time < block_start_) {
      if (const Problem problem = check_last_write(*cell, thread)) return problem;
    }
    cell->writer = kAtomics;
    cell->write_time = now_;
  }
  return {};
}

SharedMemory::Problem SharedMemory::begin_copy(uint32_t offset, unsigned size, unsigned thread) {
  for (Cell *cell = cell_at(offset), *end = cell_at(offset + size); cell != end; ++cell) {
    if (const Problem problem = check_last_reads(*cell, thread)) return problem;
    if (const Problem problem = check_overwrite(*cell, thread)) return problem;
    cell->writer = thread;
    cell->write_time = kInFlight;
  }
  return {};
}

void SharedMemory::finish_copy(const PendingCopy& copy, unsigned thread) {
  std::memcpy(data(copy.shared_offset), copy.data.data(), copy.size);
  for (Cell *cell = cell_at(copy.shared_offset), *end = cell_at(copy.shared_offset + copy.size); cell != end; ++cell) {
    cell->writer = thread;
    cell->write_time = now_;
  }
}

}  // namespace gpusim
