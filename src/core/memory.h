// Large blocks of host memory, for arenas and for the copy that a checkpoint is written from.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <memory>

namespace bert {

// Untouched memory straight from the system, or null if it refuses.
inline std::shared_ptr<void> map_memory(int64_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, bytes, MADV_HUGEPAGE);  // only a hint: it spares many page faults and page-table misses
  return {memory, [bytes](void* mapped) { munmap(mapped, bytes); }};
}

}  // namespace bert
