#include "engine/counters.h"

#include <algorithm>
#include <map>

#include "engine/loops.h"
#include "engine/shared_memory.h"
#include "machine/report.h"

namespace gpusim {
namespace {

constexpr unsigned kBanks = 32;
constexpr unsigned kBankBytes = 4;

// "@%p1 ld.global.f32 ..." gives "ld".
std::string_view opcode_of(std::string_view statement) {
  if (statement.starts_with('@')) statement.remove_prefix(statement.find_first_of(" \t"));
  statement.remove_prefix(statement.find_first_not_of(" \t"));
  return statement.substr(0, statement.find_first_of(". \t\n;"));
}

// The extra cycles that a request needs. The banks serve 128 bytes a cycle, so wide accesses go 16 or 8 lanes at a
// time, and only lanes that go together can conflict. Lanes that name the same word share a cycle.
unsigned count_conflicts(const Access& access, LaneMask lanes) {
  const unsigned width = std::max(access.size, kBankBytes);
  const unsigned together = kBanks * kBankBytes / width;
  unsigned conflicts = 0;
  for (unsigned first = 0; first < kWarpSize; first += together) {
    // Aligned accesses of one width meet in all of their banks or in none, so the first bank stands for the rest.
    uint32_t words[kBanks][kWarpSize];
    uint8_t depth[kBanks] = {};
    unsigned cycles = 1;
    for_each_lane(lanes & (kAllLanes >> (kWarpSize - together) << first), [&](int lane) {
      const uint32_t word = SharedMemory::offset_of(access.address[lane]) / kBankBytes;
      uint32_t* seen = words[word % kBanks];
      uint8_t& count = depth[word % kBanks];
      if (std::find(seen, seen + count, word) == seen + count) seen[count++] = word;
      cycles = std::max<unsigned>(cycles, count);
    });
    conflicts += cycles - 1;
  }
  return conflicts;
}

}  // namespace

void Traffic::count(const Access& access, LaneMask lanes) {
  struct Touched {
    uint64_t sector;
    uint32_t bytes;
  };
  Touched touched[kWarpSize];
  Touched* end = touched;
  uint64_t highest = 0;
  for_each_lane(lanes, [&](int lane) {
    const uint64_t sector = access.address[lane] / kSectorBytes;
    const unsigned length = access.lengths != nullptr ? access.lengths[lane] : access.size;
    Touched* entry = end;  // addresses mostly ascend, which needs no search
    if (sector <= highest) {
      while (entry != touched && entry[-1].sector != sector) --entry;
      entry = entry == touched ? end : entry - 1;
    }
    if (entry == end) *end++ = {sector, 0};
    entry->bytes |= ((1U << length) - 1) << access.address[lane] % kSectorBytes;
    highest = std::max(highest, sector);
  });

  Requests& requests = by_width_[std::countr_zero(access.size)];
  ++requests.count;
  uint32_t* page = nullptr;
  for (const Touched* entry = touched; entry != end; ++entry) {
    const uint64_t index = entry->sector / kPageSectors;
    if (entry == touched || index != entry[-1].sector / kPageSectors) page = pages_[index].data();
    page[entry->sector % kPageSectors] |= entry->bytes;
    requests.bytes += std::popcount(entry->bytes);
    ++requests.sectors;
  }
}

JsonObject Traffic::json() const {
  uint64_t bytes = 0;
  uint64_t sectors = 0;
  for (const auto& [index, page] : pages_) {
    for (const uint32_t mask : page) {
      bytes += std::popcount(mask);
      sectors += mask != 0 ? 1 : 0;
    }
  }
  JsonObject widths;
  for (size_t i = 0; i < by_width_.size(); ++i) {
    const Requests& each = by_width_[i];
    if (each.count == 0) continue;
    widths.object(
        std::to_string(1U << i),
        JsonObject().number("requests", each.count).number("bytes", each.bytes).number("sectors", each.sectors));
  }
  return JsonObject().number("bytes", bytes).number("sectors", sectors).object("widths", widths);
}

Counters::Counters(const Kernel& kernel) : kernel_(kernel), sites_(kernel.code.size()), runs_(kernel.code.size() + 1) {
  std::vector<bool> seen(kernel.origins.size());
  for (size_t position = 0; position < sites_.size(); ++position) {
    const uint32_t origin = kernel.code[position].origin;
    if (origin >= seen.size() || seen[origin]) continue;
    seen[origin] = true;
    sites_[position].opcode = opcode_of(kernel.origins[origin].text);
  }
}

void Counters::count_control(const Warp& warp, uint32_t position) {
  count_run(position, position + 1);
  uint64_t& fresh = copied_since_product_[warp.first_thread / kWarpSize];
  if (fresh == 0 || sites_[position].opcode != "mma") return;
  // Waits deliver the oldest copies first, so what is still in flight is the newest.
  uint64_t in_flight = 0;
  for (const PendingCopy& copy : warp.pending_copies) in_flight += copy.size;
  overlapped_bytes_ += std::min(fresh, in_flight);
  fresh = 0;
}

void Counters::count_access(const Warp& warp, const Instruction& instruction, const Access& access, Space space,
                            LaneMask lanes) {
  if (lanes == 0) return;
  if (space == Space::kLocal) ++local_requests_;
  if (space == Space::kGlobal && access.action != Action::kStore) reads_.count(access, lanes);
  if (space == Space::kGlobal && access.action != Action::kLoad) writes_.count(access, lanes);
  if (space != Space::kShared) return;
  Site& site = sites_[&instruction - kernel_.code.data()];
  ++site.shared_requests;
  site.conflicts += count_conflicts(access, lanes);
  if (access.action != Action::kBeginCopy) return;
  const uint64_t bytes = uint64_t{access.size} * std::popcount(lanes);
  copied_bytes_ += bytes;
  copied_since_product_[warp.first_thread / kWarpSize] += bytes;
}

void Counters::add_to(JsonObject& record) const {
  struct Totals {
    uint64_t instructions = 0, shared_requests = 0, conflicts = 0;

    JsonObject& add_to(JsonObject& object) const {
      object.number("instructions", instructions).number("shared_requests", shared_requests);
      return object.number("bank_conflicts", conflicts);
    }
  };
  const std::vector<bool> in_loop = find_loops(kernel_);
  Totals all;
  Totals looping;
  std::map<std::string_view, uint64_t> by_opcode;
  std::string conflicts;
  int64_t runs = 0;
  for (size_t position = 0; position < sites_.size(); ++position) {
    const Site& site = sites_[position];
    runs += runs_[position];
    const uint64_t executed = site.opcode.empty() ? 0 : runs;
    const auto add = [&](Totals& totals) {
      totals.instructions += executed;
      totals.shared_requests += site.shared_requests;
      totals.conflicts += site.conflicts;
    };
    add(all);
    if (in_loop[position]) add(looping);
    if (executed != 0) by_opcode[site.opcode] += executed;
    if (site.conflicts == 0) continue;
    const std::string where = describe_origin(kernel_, kernel_.origins[kernel_.code[position].origin]);
    conflicts +=
        (conflicts.empty() ? "" : ", ") + JsonObject().text("at", where).number("count", site.conflicts).json();
  }
  JsonObject opcodes;
  for (const auto& [opcode, count] : by_opcode) opcodes.number(opcode, count);
  JsonObject loops;
  record.object("read", reads_.json()).object("written", writes_.json()).number("local_requests", local_requests_);
  record.number("async_bytes", copied_bytes_).number("overlapped_bytes", overlapped_bytes_);
  all.add_to(record).object("in_loops", looping.add_to(loops)).object("opcodes", opcodes);
  record.raw("conflicts", "[" + conflicts + "]");
}

}  // namespace gpusim
