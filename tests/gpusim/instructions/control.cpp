// Branches, calls and barriers. Warp and Block carry them out.
#include "engine/block.h"
#include "instructions/opcodes.h"
#include "machine/report.h"

namespace gpusim {
namespace {

void emit_jump(Decoder& d, Flow flow, const Operand& target, const std::vector<Reg>& sources) {
  d.take("uni");
  const Symbol symbol = d.symbol(target.text);
  if (symbol.kind != (flow == Flow::kBranch ? Symbol::kLabel : Symbol::kJumpTable)) d.reject();
  Instruction& instruction = d.emit(nullptr, {}, sources);
  instruction.flow = flow;
  instruction.immediate = static_cast<int64_t>(symbol.value);
}

void decode_bra(Decoder& d) { emit_jump(d, Flow::kBranch, d.operand(0), {}); }

void decode_brx(Decoder& d) {
  if (!d.take("idx")) d.reject();
  emit_jump(d, Flow::kJumpTable, d.operand(1), {d.source(0, kWord)});
}

void decode_ret(Decoder& d) {
  d.take("uni");
  d.emit_return();
}

void decode_exit(Decoder& d) { d.emit(nullptr, {}, {}).flow = Flow::kExit; }

void trap(Warp& warp, const Instruction& instruction, LaneMask mask) {
  warp.fault(instruction, std::countr_zero(mask), "trap");
}

// Operands: where in local memory the call's first three arguments are: the condition, the file and the line.
void failed_assertion(Warp& warp, const Instruction& instruction, LaneMask mask) {
  const int lane = std::countr_zero(mask);
  const uint8_t* frame = warp.block.local.data() + (warp.first_thread + lane) * warp.block.kernel.local_bytes;
  const auto argument = [&]<class T>(int index, T value) {
    std::memcpy(&value, frame + warp.lanes<uint32_t>(instruction.operand[index])[lane], sizeof(T));
    return value;
  };
  const auto text = [&](int index) {
    const uint64_t address = argument(index, uint64_t{});
    const Allocation* holder = find_allocation(address);
    return holder != nullptr ? reinterpret_cast<const char*>(holder->data + (address - holder->address)) : "?";
  };
  warp.fault(instruction, lane, fmt::format("assertion '{}' failed at {}:{}", text(0), text(1), argument(2, 0U)));
}

void decode_call(Decoder& d) {
  d.take("uni");
  const size_t name_index = d.operand(0).kind == Operand::kGroup ? 1 : 0;
  const std::string_view name = d.operand(name_index).text;
  const auto results = name_index == 1 ? d.parts(0) : std::span<const Operand>();
  const auto arguments = d.operand_count() > name_index + 1 ? d.parts(name_index + 1) : std::span<const Operand>();
  if (name == "__assertfail" && arguments.size() >= 3) {
    d.emit(failed_assertion, {},
           {d.source(arguments[0], kWord), d.source(arguments[1], kWord), d.source(arguments[2], kWord)});
    return;
  }
  const auto& functions = d.builder.kernel.module->functions;
  const auto callee = functions.find(name);
  if (callee == functions.end()) d.reject(fmt::format("a call to {} is not simulated", name));
  d.inline_call(callee->second, results, arguments);
}

// Lanes may name different masks, such as each half of the warp its own.
void synchronise_warp(Warp& warp, const Instruction& instruction, LaneMask mask) {
  while (mask != 0) {
    const LaneMask group = warp.lanes<uint32_t>(instruction.operand[0])[std::countr_zero(mask)] & warp.live_lanes();
    warp.block.shared.synchronise_lanes(warp.first_thread / kWarpSize, group, group == warp.live_lanes());
    mask &= ~group;
  }
}

template <class Reduce>
Handler barrier_result(Reduce /*reduce*/) {
  return [](Warp& warp, const Instruction& instruction, LaneMask mask) {
    warp.fill<uint32_t>(instruction.operand[0], Reduce()(warp.block.barrier_votes, warp.block.barrier_arrivals), mask);
  };
}

void decode_bar(Decoder& d) {
  d.take("cta");
  d.take("aligned");
  if (d.take("warp") && d.take("sync")) {
    d.emit(synchronise_warp, {}, {d.source(0, kWord)}).flow = Flow::kWarpSync;
    return;
  }
  const bool reduces = d.take("red");
  if (d.operand_count() != (reduces ? 3 : 1)) d.reject("barriers for part of a block are not simulated");
  if (!reduces) {
    if (!d.take("sync")) d.reject();
    d.emit(nullptr, {}, {}).flow = Flow::kBarrier;
    return;
  }
  d.take_type();
  Handler handler = nullptr;
  if (d.take("popc")) handler = barrier_result([](unsigned votes, unsigned) { return votes; });
  if (d.take("and")) handler = barrier_result([](unsigned votes, unsigned threads) { return votes == threads; });
  if (d.take("or")) handler = barrier_result([](unsigned votes, unsigned) { return votes != 0; });
  if (handler == nullptr) d.reject();
  d.emit(handler, {d.destination(d.operand(0))}, {d.source(2, kPredicate)}).flow = Flow::kBarrier;
}

}  // namespace

void add_control_opcodes(OpcodeTable& table) {
  table.general.insert({{"bra", decode_bra},
                        {"brx", decode_brx},
                        {"ret", decode_ret},
                        {"exit", decode_exit},
                        {"call", decode_call},
                        {"trap", [](Decoder& d) { d.emit(trap, {}, {}); }},
                        {"bar", decode_bar},
                        {"barrier", decode_bar}});
}

}  // namespace gpusim
