#include "machine/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <csignal>
#include <cstring>
#include <map>

#include "machine/report.h"
#include "machine/settings.h"

namespace gpusim {
namespace {

constexpr size_t kGuardBytes = 1 << 20;
constexpr size_t kPromisedAlignment = 256;  // device pointers get what cudaMalloc documents and no more

struct Heap {
  std::map<uint64_t, Allocation> allocations;  // freed device allocations stay, for messages
  std::map<int, size_t> used;
  struct sigaction previous_handler {};
  bool handler_installed = false;
};

Heap& heap() {
  static auto* const instance = new Heap;
  return *instance;
}

void* map_pages(size_t size, int protection) {
  void* pages = mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) fail("the host cannot map {} bytes: {}", size, std::strerror(errno));
  if (protection != PROT_NONE) madvise(pages, size, MADV_HUGEPAGE);  // page faults would dominate big launches
  return pages;
}

size_t granule_bytes(size_t size) { return (size / kGranuleBytes + 1) * sizeof(Granule); }

const Allocation* nearest(uint64_t address) {
  if (const Allocation* holder = find_allocation(address)) return holder;
  for (const auto& [start, allocation] : heap().allocations) {
    const size_t guard = allocation.kind == MemoryKind::kDevice ? kGuardBytes : 0;
    if (address + guard >= start && address < start + allocation.size + guard) return &allocation;
  }
  return nullptr;
}

void on_segmentation_fault(int signal, siginfo_t* info, void* /*context*/) {
  const auto address = reinterpret_cast<uint64_t>(info->si_addr);
  if (is_device_address(address)) fail("host access to device memory at {}", describe_address(address));
  // Not ours. The access is retried under the program's own handler; a signal that was sent has to be sent again.
  sigaction(signal, &heap().previous_handler, nullptr);
  if (info->si_code <= 0) raise(signal);
}

void watch_host_accesses() {
  if (std::exchange(heap().handler_installed, true)) return;
  struct sigaction action {};
  action.sa_sigaction = on_segmentation_fault;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, &heap().previous_handler);
}

// Calls visit(granule index, mask of the range's bytes in it) for as long as it returns true.
template <class Visit>
void for_each_granule(size_t offset, size_t size, Visit visit) {
  if (size == 0) return;
  constexpr uint16_t kWhole = 0xffff;
  const size_t last_byte = offset + size - 1;
  const size_t first = offset / kGranuleBytes;
  const size_t last = last_byte / kGranuleBytes;
  const auto head = static_cast<uint16_t>(kWhole << offset % kGranuleBytes);
  const auto tail = static_cast<uint16_t>(kWhole >> (kGranuleBytes - 1 - last_byte % kGranuleBytes));
  if (!visit(first, static_cast<uint16_t>(first == last ? head & tail : head)) || first == last) return;
  for (size_t index = first + 1; index < last; ++index) {
    if (!visit(index, kWhole)) return;
  }
  visit(last, tail);
}

}  // namespace

Allocation* allocate(size_t size, int device, MemoryKind kind) {
  if (kind == MemoryKind::kDevice && size > free_bytes(device)) return nullptr;
  Allocation allocation{.size = size, .device = device, .kind = kind};
  allocation.data = static_cast<uint8_t*>(map_pages(size, PROT_READ | PROT_WRITE));
  allocation.granules = static_cast<Granule*>(map_pages(granule_bytes(size), PROT_READ | PROT_WRITE));
  allocation.address = reinterpret_cast<uint64_t>(allocation.data);
  if (kind == MemoryKind::kDevice) {
    watch_host_accesses();
    const auto reserved = reinterpret_cast<uint64_t>(map_pages(size + 2 * kGuardBytes + kPromisedAlignment, PROT_NONE));
    allocation.address = reserved + kGuardBytes + kPromisedAlignment;
    heap().used[device] += size;
  } else {
    Span(allocation, 0, size).set_written(true);  // the host's stores cannot be seen
  }
  return &(heap().allocations[allocation.address] = allocation);
}

void release(Allocation& allocation) {
  munmap(allocation.data, allocation.size);
  munmap(allocation.granules, granule_bytes(allocation.size));
  allocation.freed = true;
  if (allocation.kind == MemoryKind::kDevice) {
    heap().used[allocation.device] -= allocation.size;
  } else {
    heap().allocations.erase(uint64_t{allocation.address});
  }
}

size_t free_bytes(int device) {
  constexpr size_t kLeftOnACrowdedGpu = 512 << 20;
  return (injected("crowded-gpu") ? kLeftOnACrowdedGpu : settings().memory_bytes) - heap().used[device];
}

Allocation* find_allocation(uint64_t address) {
  const auto after = heap().allocations.upper_bound(address);
  if (after == heap().allocations.begin()) return nullptr;
  Allocation& candidate = std::prev(after)->second;
  return !candidate.freed && candidate.contains(address, 1) ? &candidate : nullptr;
}

bool is_device_address(uint64_t address) {
  const Allocation* allocation = nearest(address);
  return allocation != nullptr && allocation->kind == MemoryKind::kDevice;
}

std::string describe_address(uint64_t address) {
  const Allocation* allocation = nearest(address);
  if (allocation == nullptr) return fmt::format("{:#x}, which is neither device nor pinned memory", address);
  return fmt::format(
      "offset {} of a {}{}-byte allocation {}", static_cast<int64_t>(address - allocation->address),
      allocation->freed ? "freed " : "", allocation->size,
      allocation->kind == MemoryKind::kPinned ? "of pinned memory" : fmt::format("on GPU {}", allocation->device));
}

Span Span::checked(const void* pointer, size_t size, int device, std::string_view what) {
  const auto address = reinterpret_cast<uint64_t>(pointer);
  Allocation* allocation = find_allocation(address);
  if (allocation == nullptr || !allocation->contains(address, size) || !allocation->reachable_from(device)) {
    fail("{} is out of bounds for GPU {}: {} bytes at {}", what, device, size, describe_address(address));
  }
  return {*allocation, address - allocation->address, size};
}

std::optional<size_t> Span::first_unwritten() const {
  std::optional<size_t> found;
  for_each_granule(offset_, size_, [&](size_t index, uint16_t bytes) {
    const unsigned missing = bytes & ~allocation_->granules[index].written;
    if (missing != 0) found = index * kGranuleBytes + std::countr_zero(missing);
    return missing == 0;
  });
  return found;
}

void Span::require_written(std::string_view what) const {
  if (const auto offset = first_unwritten()) {
    fail("{} reads unwritten memory at {}", what, describe_address(allocation_->address + *offset));
  }
}

void Span::set_written(bool written) const {
  if (!written && allocation_->kind == MemoryKind::kPinned) return;
  for_each_granule(offset_, size_, [written, granules = allocation_->granules](size_t index, uint16_t bytes) {
    uint16_t& mask = granules[index].written;
    mask = written ? mask | bytes : mask & ~bytes;
    return true;
  });
}

Snapshot Span::read() const {
  Snapshot snapshot{{data(), data() + size_}, {}};
  if (!first_unwritten()) return snapshot;
  snapshot.written.resize(size_);
  for (size_t i = 0, at = offset_; i < size_; ++i, ++at) {
    snapshot.written[i] = allocation_->granules[at / kGranuleBytes].written >> at % kGranuleBytes & 1;
    if (snapshot.written[i] == 0) snapshot.data[i] = 0xff;
  }
  return snapshot;
}

void Span::write(const Snapshot& snapshot) const {
  std::memcpy(data(), snapshot.data.data(), size_);
  set_written(true);
  const auto& flags = snapshot.written;
  for (auto gap = std::find(flags.begin(), flags.end(), 0); gap != flags.end();) {
    const auto gap_end = std::find(gap, flags.end(), 1);
    part(gap - flags.begin(), gap_end - gap).set_written(false);
    gap = std::find(gap_end, flags.end(), 0);
  }
}

}  // namespace gpusim
