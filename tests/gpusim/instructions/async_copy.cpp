// cp.async. The source is read at once, but the bytes reach shared memory only at the wait that covers them.
#include <cstring>

#include "engine/access.h"
#include "engine/block.h"
#include "instructions/opcodes.h"

namespace gpusim {
namespace {

// Operands: the shared and global addresses, the size, and how much of it to read. The rest is filled with zeros.
void begin_copy(Warp& warp, const Instruction& instruction, LaneMask mask) {
  const uint32_t size = warp.lanes<uint32_t>(instruction.operand[2])[0];
  Access from(Space::kGlobal, Action::kLoad, size, 0);
  from.set_addresses(warp, instruction.operand[1], 0);
  from.lengths = warp.lanes<uint32_t>(instruction.operand[3]);
  for_each_lane(mask, [&](int lane) {
    if (from.lengths[lane] > size) warp.fault(instruction, lane, "the source size exceeds the size of the copy");
    if (from.lengths[lane] != 0) from.lanes |= 1U << lane;
  });
  perform(warp, instruction, from);
  Access to(Space::kShared, Action::kBeginCopy, size, mask);
  to.set_addresses(warp, instruction.operand[0], 0);
  perform(warp, instruction, to);
  for_each_lane(mask, [&](int lane) {
    PendingCopy copy{{},
                     SharedMemory::offset_of(to.address[lane]),
                     warp.committed_groups[lane],
                     static_cast<uint8_t>(size),
                     static_cast<uint8_t>(lane)};
    if (has_lane(from.lanes, lane)) std::memcpy(copy.data.data(), from.host[lane], from.lengths[lane]);
    warp.pending_copies.push_back(copy);
  });
}

void commit_copies(Warp& warp, const Instruction& /*instruction*/, LaneMask mask) {
  for_each_lane(mask, [&](int lane) { ++warp.committed_groups[lane]; });
}

// Delivers all but the newest groups, of which `immediate` may stay in flight.
void wait_for_copies(Warp& warp, const Instruction& instruction, LaneMask mask) {
  std::erase_if(warp.pending_copies, [&](const PendingCopy& copy) {
    const bool due = has_lane(mask, copy.lane) && copy.group + instruction.immediate < warp.committed_groups[copy.lane];
    if (due) warp.block.shared.finish_copy(copy, warp.first_thread + copy.lane);
    return due;
  });
}

void decode_cp(Decoder& d) {
  if (!d.take("async")) d.reject();
  const std::string_view step = d.take_any({"commit_group", "wait_group", "wait_all"});
  if (step == "commit_group" || step == "wait_all") d.emit(commit_copies, {}, {});
  if (step == "wait_all") d.emit(wait_for_copies, {}, {});
  if (step == "wait_group") d.emit(wait_for_copies, {}, {}).immediate = literal_bits(d.operand(0), kWord);
  if (!step.empty()) return;

  const size_t policies = d.take("L2::cache_hint") ? 1 : 0;
  d.take_any({"ca", "cg"});
  d.drop_prefixed("L2::");
  if (!d.take("global") || d.take_space() != Space::kShared) d.reject();
  const Address to = d.address(0, Space::kShared);
  const Address from = d.address(1, Space::kGlobal);
  const Reg size = d.source(2, kWord);
  Reg length = size;
  if (d.operand_count() - policies == 4) {
    if (d.operand(3).kind == Operand::kName && d.symbol(d.operand(3).text).is_predicate) {  // "ignore the source"
      length = d.compute([](bool ignore, uint32_t all) { return ignore ? 0 : all; }, d.source(3, kPredicate), size);
    } else {
      length = d.source(3, kWord);
    }
  }
  d.emit(begin_copy, {}, {add_offset(d, to.base, to.offset), add_offset(d, from.base, from.offset), size, length});
}

}  // namespace

void add_async_copy_opcodes(OpcodeTable& table) { table.general.insert({"cp", decode_cp}); }

}  // namespace gpusim
