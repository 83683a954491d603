#include "decoder/builder.h"

#include <algorithm>

namespace gpusim {
namespace {

using Place = const ThreadPlace&;

constexpr uint32_t lane_bit(Place p) { return 1U << p.thread % kWarpSize; }

constexpr std::pair<std::string_view, uint32_t (*)(Place)> kSpecials[] = {
    {"%tid.x", [](Place p) { return p.thread_index[0]; }},
    {"%tid.y", [](Place p) { return p.thread_index[1]; }},
    {"%tid.z", [](Place p) { return p.thread_index[2]; }},
    {"%ntid.x", [](Place p) { return p.block[0]; }},
    {"%ntid.y", [](Place p) { return p.block[1]; }},
    {"%ntid.z", [](Place p) { return p.block[2]; }},
    {"%ctaid.x", [](Place p) { return p.block_index[0]; }},
    {"%ctaid.y", [](Place p) { return p.block_index[1]; }},
    {"%ctaid.z", [](Place p) { return p.block_index[2]; }},
    {"%nctaid.x", [](Place p) { return p.grid[0]; }},
    {"%nctaid.y", [](Place p) { return p.grid[1]; }},
    {"%nctaid.z", [](Place p) { return p.grid[2]; }},
    {"%laneid", [](Place p) { return p.thread % kWarpSize; }},
    {"%warpid", [](Place p) { return p.thread / kWarpSize; }},
    {"%lanemask_eq", lane_bit},
    {"%lanemask_lt", [](Place p) { return lane_bit(p) - 1; }},
    {"%lanemask_le", [](Place p) { return 2 * lane_bit(p) - 1; }},
    {"%lanemask_gt", [](Place p) { return ~(2 * lane_bit(p) - 1); }},
    {"%lanemask_ge", [](Place p) { return ~(lane_bit(p) - 1); }},
    {"%dynamic_smem_size", [](Place p) { return p.dynamic_shared; }},
    {"WARP_SZ", [](Place) { return uint32_t{kWarpSize}; }},
};

// Places a variable at the end of a region, and returns its offset.
size_t append(size_t& region_bytes, const Variable& variable) {
  const size_t offset = round_up(region_bytes, variable.alignment);
  region_bytes = offset + variable.size;
  return offset;
}

struct Lifetime {
  size_t last_use = 0;
  size_t stretch = 0;  // which run of instructions between two labels it starts in; 0 if it never occurs
  bool brief = false;  // set before it is read, and over before the next label
};

}  // namespace

Builder::Builder(const Module& module, const Function& function) {
  kernel.module = &module;
  kernel.function = &function;
  kernel.shared_arrays.resize(kDynamicSharedTag + 1);
}

Reg Builder::new_registers(unsigned count, bool wide) {
  registers_.resize(registers_.size() + count, {wide, false});
  return registers_.size() - count;
}

Reg Builder::temporary(bool wide) {
  registers_.push_back({wide, true});
  return registers_.size() - 1;
}

Reg Builder::constant(uint64_t bits, bool wide) {
  Reg& reg = constants_[{bits, wide}];
  if (reg == kNoReg) {
    reg = new_registers(1, wide);
    kernel.constants.push_back({reg, bits, wide});
  }
  return reg;
}

Reg Builder::special(std::string_view name) {
  for (const auto& [known, value] : kSpecials) {
    if (known != name) continue;
    Reg& reg = specials_[name];
    if (reg == kNoReg) {
      reg = new_registers(1, false);
      kernel.specials.push_back({reg, value, name.starts_with("%ctaid")});
    }
    return reg;
  }
  return kNoReg;
}

Reg Builder::carry_flag() {
  if (carry_flag_ == kNoReg) carry_flag_ = new_registers(1, false);
  return carry_flag_;
}

uint32_t Builder::new_label() {
  kernel.labels.push_back(0);
  return kernel.labels.size() - 1;
}

uint64_t Builder::add_parameter(const Variable& variable) {
  kernel.parameters.push_back({append(kernel.parameter_bytes, variable), variable.size});
  return kernel.parameters.back().offset;
}

uint64_t Builder::add_local(const Variable& variable) { return append(kernel.local_bytes, variable); }

uint64_t Builder::add_static_shared(const Variable& variable) {
  const uint32_t begin = append(kernel.static_shared_bytes, variable);
  kernel.shared_arrays.push_back({variable.name, begin, static_cast<uint32_t>(kernel.static_shared_bytes)});
  return (kernel.shared_arrays.size() - 1) << kSharedTagShift | begin;
}

Reg Builder::dynamic_shared(size_t alignment) {
  dynamic_alignment_ = std::max(dynamic_alignment_, alignment);
  if (dynamic_shared_ == kNoReg) dynamic_shared_ = new_registers(1, true);
  return dynamic_shared_;
}

Kernel Builder::finish() {
  const uint32_t dynamic_begin = round_up(kernel.static_shared_bytes, dynamic_alignment_);
  kernel.shared_arrays[kDynamicSharedTag] = {"(dynamic)", dynamic_begin, dynamic_begin};
  if (dynamic_shared_ != kNoReg) {
    kernel.constants.push_back({dynamic_shared_, kDynamicSharedTag << kSharedTagShift | dynamic_begin, true});
  }
  kernel.local_bytes = round_up(kernel.local_bytes, 16);
  pack_registers();
  return std::move(kernel);
}

// PTX names a new register for nearly every value, which for an unrolled kernel is megabytes per warp. Most live
// briefly, and letting those share places keeps the register file in the cache.
void Builder::pack_registers() {
  std::vector<bool> is_target(kernel.code.size() + 1);
  for (const uint32_t position : kernel.labels) is_target[position] = true;

  std::vector<Lifetime> lifetimes(registers_.size());
  size_t stretch = 1;
  for (size_t position = 0; position < kernel.code.size(); ++position) {
    const Instruction& instruction = kernel.code[position];
    if (is_target[position]) ++stretch;
    const auto note = [&](Reg reg, bool overwritten) {
      Lifetime& life = lifetimes[reg];
      if (life.stretch == 0) life = {position, stretch, overwritten};
      life.last_use = position;
      life.brief = life.brief && life.stretch == stretch;
    };
    note(instruction.guard, false);
    for (int i = instruction.operands - 1; i >= 0; --i) {  // sources before results
      const Reg reg = instruction.operand[i];
      note(reg, i < instruction.results && (instruction.guard == kNoReg || is_temporary(reg)));
    }
  }

  constexpr size_t kNarrowBytes = kWarpSize * sizeof(uint32_t);
  kernel.register_file_bytes = kNarrowBytes;  // offset 0 stays kNoReg
  std::vector<Reg> offsets(registers_.size(), kNoReg);
  std::vector<Reg> vacant[2];  // narrow and wide never mix: other paths' lanes may still be in a vacant place
  const auto offset_of = [&](Reg reg) {
    if (reg == kNoReg || offsets[reg] != kNoReg) return offsets[reg];
    std::vector<Reg>& pool = vacant[is_wide(reg) ? 1 : 0];
    if (lifetimes[reg].brief && !pool.empty()) {
      offsets[reg] = pool.back();
      pool.pop_back();
    } else {
      offsets[reg] = kernel.register_file_bytes;
      kernel.register_file_bytes += is_wide(reg) ? 2 * kNarrowBytes : kNarrowBytes;
    }
    return offsets[reg];
  };
  for (size_t position = 0; position < kernel.code.size(); ++position) {
    Instruction& instruction = kernel.code[position];
    const Instruction unpacked = instruction;
    const auto retire = [&](Reg reg) {
      if (!lifetimes[reg].brief || lifetimes[reg].last_use != position) return;
      lifetimes[reg].brief = false;
      vacant[is_wide(reg) ? 1 : 0].push_back(offsets[reg]);
    };
    instruction.guard = offset_of(unpacked.guard);
    for (int i = 0; i < unpacked.operands; ++i) instruction.operand[i] = offset_of(unpacked.operand[i]);
    retire(unpacked.guard);
    for (int i = 0; i < unpacked.operands; ++i) retire(unpacked.operand[i]);
  }
  for (Constant& constant : kernel.constants) constant.reg = offset_of(constant.reg);
  for (SpecialRegister& special : kernel.specials) special.reg = offset_of(special.reg);
}

}  // namespace gpusim
