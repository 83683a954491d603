// The table of opcodes, and the helpers that the files which fill it share.
#pragma once

#include <cfenv>
#include <type_traits>

#include "decoder/decoder.h"
#include "machine/float16.h"

namespace gpusim {

const OpcodeTable& all_opcodes();

void add_integer_opcodes(OpcodeTable& table);
void add_bit_opcodes(OpcodeTable& table);
void add_float_opcodes(OpcodeTable& table);
void add_compare_opcodes(OpcodeTable& table);
void add_convert_opcodes(OpcodeTable& table);
void add_memory_opcodes(OpcodeTable& table);
void add_async_copy_opcodes(OpcodeTable& table);
void add_control_opcodes(OpcodeTable& table);
void add_warp_opcodes(OpcodeTable& table);
void add_matrix_opcodes(OpcodeTable& table);

constexpr Type kPredicate{Type::kPredicate, 4};

// Each with_* calls `visit` with a value of the C++ type that stands for a PTX type.

template <class Visit>
auto with_unsigned(Decoder& d, Type type, Visit visit) {
  if (type.bytes == 2) return visit(uint16_t{});
  if (type.bytes == 4) return visit(uint32_t{});
  if (type.bytes != 8) d.reject();
  return visit(uint64_t{});
}

template <class Visit>
auto with_integer(Decoder& d, Type type, Visit visit) {
  if (!type.is_integer()) d.reject();
  return with_unsigned(
      d, type, [&]<class T>(T) { return type.kind == Type::kSigned ? visit(std::make_signed_t<T>{}) : visit(T{}); });
}

template <class Visit>
auto with_integer_or_byte(Decoder& d, Type type, Visit visit) {
  if (type.bytes != 1) return with_integer(d, type, visit);
  return type.kind == Type::kSigned ? visit(int8_t{}) : visit(uint8_t{});
}

template <class Visit>
auto with_float(Decoder& d, Type type, Visit visit) {
  if (type.kind != Type::kFloat) d.reject();
  return type.bytes == 4 ? visit(float{}) : visit(double{});
}

template <class Visit>
auto with_format(Type type, Visit visit) {
  return type.kind == Type::kHalf ? visit(Float16{}) : visit(BFloat16{});
}

// Defined in memory.cpp.
Reg add_offset(Decoder& d, Reg base, uint64_t offset);

// The rest are defined in convert.cpp.

// Takes .rn, .rz, .rm or .rp, and returns its FE_ constant.
int take_rounding(Decoder& d);
// Makes the instruction emitted last round that way.
void round_last_instruction(Decoder& d, Type result, int rounding);
Reg flush_subnormal(Decoder& d, Type type, Reg value);
// Clamps an f32 or f64 to [0, 1].
Reg saturate(Decoder& d, Type type, Reg value);
// One half (0 is the low one) of a register of 16-bit floats, as an f32.
Reg widen_half(Decoder& d, Type type, Reg value, int half);
// Rounds an f32 to nearest in a 16-bit format.
Reg narrow_to_half(Decoder& d, Type type, Reg value);
Reg pack_halves(Decoder& d, Reg low, Reg high);
Reg relu(Decoder& d, Reg value);

}  // namespace gpusim
