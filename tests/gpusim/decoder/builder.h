// Assembles a Kernel: hands out registers, labels and memory, and packs the registers at the end.
#pragma once

#include <map>
#include <vector>

#include "engine/kernel.h"

namespace gpusim {

class Builder {
 public:
  Builder(const Module& module, const Function& function);

  Reg new_registers(unsigned count, bool wide);
  // Lives only within the few instructions that one statement becomes.
  Reg temporary(bool wide);
  Reg constant(uint64_t bits, bool wide);
  // kNoReg if the name is not a special register's.
  Reg special(std::string_view name);
  Reg carry_flag();
  bool is_wide(Reg reg) const { return registers_[reg].wide; }
  bool is_temporary(Reg reg) const { return registers_[reg].temporary; }

  uint32_t new_label();
  void place_label(uint32_t label) { kernel.labels[label] = kernel.code.size(); }

  // Each returns the variable's address in its own space.
  uint64_t add_parameter(const Variable& variable);
  uint64_t add_local(const Variable& variable);
  uint64_t add_static_shared(const Variable& variable);
  // The address of dynamic shared memory, which is known only at the end.
  Reg dynamic_shared(size_t alignment);

  Kernel finish();

  Kernel kernel;

 private:
  struct Register {
    bool wide = false;
    bool temporary = false;
  };

  void pack_registers();

  std::vector<Register> registers_{1};
  std::map<std::pair<uint64_t, bool>, Reg> constants_;
  std::map<std::string_view, Reg> specials_;
  Reg carry_flag_ = kNoReg;
  Reg dynamic_shared_ = kNoReg;
  size_t dynamic_alignment_ = 16;
};

}  // namespace gpusim
