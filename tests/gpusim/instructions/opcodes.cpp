#include "instructions/opcodes.h"

namespace gpusim {

const OpcodeTable& all_opcodes() {
  static const OpcodeTable* const table = [] {
    auto* all = new OpcodeTable;
    for (auto add :
         {add_integer_opcodes, add_bit_opcodes, add_float_opcodes, add_compare_opcodes, add_convert_opcodes,
          add_memory_opcodes, add_async_copy_opcodes, add_control_opcodes, add_warp_opcodes, add_matrix_opcodes}) {
      add(*all);
    }
    return all;
  }();
  return *table;
}

}  // namespace gpusim
