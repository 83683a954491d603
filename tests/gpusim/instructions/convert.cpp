// cvt, and the steps of rounding, flushing and clamping that other instructions share with it.
#include <algorithm>
#include <cmath>
#include <limits>

#include "instructions/opcodes.h"

namespace gpusim {
namespace {

constexpr Type kSingle{Type::kFloat, 4};

// The call through a pointer keeps the compiler from moving arithmetic across the change of mode.
void run_with_rounding(Warp& warp, const Instruction& instruction, LaneMask mask) {
  std::fesetround(static_cast<int>(instruction.immediate));
  instruction.inner(warp, instruction, mask);
  std::fesetround(FE_TONEAREST);
}

// For handlers without long doubles. On x86, fesetround also sets the x87 unit, which would be most of expf's time.
void run_with_vector_rounding(Warp& warp, const Instruction& instruction, LaneMask mask) {
#ifdef __x86_64__
  const unsigned control = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr(control | instruction.immediate << 3);  // the FE_ constants are the same field, 3 bits lower
  instruction.inner(warp, instruction, mask);
  __builtin_ia32_ldmxcsr(control);
#else
  run_with_rounding(warp, instruction, mask);
#endif
}

// Rounds once, in the current mode. A long double holds every 64-bit integer.
template <class Format>
uint32_t narrow_exactly(long double value) {
  if (!std::isfinite(value) || value == 0) return Format::narrow(static_cast<float>(value));
  const uint32_t sign = value < 0 ? 0x8000 : 0;
  const int exponent = std::max(std::ilogb(value), Format::kMinExponent);
  const long double steps = std::fabs(std::nearbyint(std::scalbn(value, Format::kFractionBits - exponent)));
  const uint32_t magnitude =
      ((exponent - Format::kMinExponent) << Format::kFractionBits) + static_cast<uint32_t>(steps);
  if (magnitude <= Format::kLargest) return sign | magnitude;
  const int rounding = std::fegetround();
  const bool to_infinity = rounding == FE_TONEAREST || rounding == (value < 0 ? FE_DOWNWARD : FE_UPWARD);
  return sign | (Format::kLargest + (to_infinity ? 1 : 0));
}

template <class To, class From>
To clamp_to_integer(From value) {
  using Limits = std::numeric_limits<To>;
  // A NaN gives 0, unless 64 bits are involved: then it gives the top bit alone.
  constexpr To kFromNan =
      sizeof(To) == 8 || sizeof(From) == 8 ? static_cast<To>(uint64_t{1} << (8 * sizeof(To) - 1)) : 0;
  if (std::isnan(value)) return kFromNan;
  if (value >= static_cast<From>(Limits::max())) return Limits::max();
  return value <= static_cast<From>(Limits::min()) ? Limits::min() : static_cast<To>(value);
}

Reg integer_to_integer(Decoder& d, Type to, Type from, Reg value) {
  if (!d.take("sat")) {
    return with_integer_or_byte(d, from, [&]<class From>(From) {
      return with_integer_or_byte(
          d, to, [&]<class To>(To) { return d.compute([](From a) { return static_cast<To>(a); }, value); });
    });
  }
  const Reg wide = with_integer_or_byte(d, from, [&]<class From>(From) {
    return d.compute([](From a) { return static_cast<int64_t>(std::min<__int128_t>(a, INT64_MAX)); }, value);
  });
  return with_integer_or_byte(d, to, [&]<class To>(To) {
    using Limits = std::numeric_limits<To>;
    return d.compute([](int64_t a) { return static_cast<To>(std::clamp<__int128_t>(a, Limits::min(), Limits::max())); },
                     wide);
  });
}

Reg round_to_whole(Decoder& d, Type type, Reg value) {
  return with_float(d, type, [&]<class T>(T) {
    if (d.take("rni")) return d.compute([](T a) { return std::nearbyint(a); }, value);
    if (d.take("rzi")) return d.compute([](T a) { return std::trunc(a); }, value);
    if (d.take("rmi")) return d.compute([](T a) { return std::floor(a); }, value);
    if (d.take("rpi")) return d.compute([](T a) { return std::ceil(a); }, value);
    return value;
  });
}

// From an integer, f32 or f64 to one value of any floating-point type.
Reg to_floating(Decoder& d, Type to, Type from, Reg value, int rounding) {
  if (to.kind == from.kind && to.bytes == from.bytes) return value;
  if (to.is_16_bit_float() && from.kind == Type::kFloat && from.bytes == 4 && rounding == FE_TONEAREST) {
    return narrow_to_half(d, to, value);
  }
  const auto convert = [&]<class From>(From) {
    if (to.is_16_bit_float()) {
      return with_format(
          to, [&]<class Format>(Format) { return d.compute([](From a) { return narrow_exactly<Format>(a); }, value); });
    }
    // The test for zero is there because some hosts convert unsigned values by a subtraction, which can give -0.
    return with_float(d, to, [&]<class To>(To) {
      return d.compute([](From a) { return std::is_unsigned_v<From> && a == 0 ? To{0} : static_cast<To>(a); }, value);
    });
  };
  const Reg result = from.is_integer() ? with_integer_or_byte(d, from, convert) : with_float(d, from, convert);
  round_last_instruction(d, to, rounding);
  return result;
}

void decode_cvt(Decoder& d) {
  const Type to = d.take_type();
  const Type written_from = d.take_type();
  if (to.is_integer() && written_from.is_integer()) {
    return d.set_result(d.operand(0), integer_to_integer(d, to, written_from, d.source(1, written_from)));
  }
  const Type from = written_from.is_16_bit_float() ? kSingle : written_from;
  const int rounding = take_rounding(d);
  const bool flush = d.take("ftz");  // which concerns f32 values only
  const bool clamp = d.take("sat");
  const bool rectify = to.is_16_bit_float() && from.kind == Type::kFloat && from.bytes == 4 && d.take("relu");

  const auto convert = [&](size_t index) {
    Reg value = d.source(index, written_from);
    if (flush && written_from.kind == Type::kFloat && from.bytes == 4) value = flush_subnormal(d, from, value);
    if (written_from.is_16_bit_float()) value = widen_half(d, written_from, value, 0);
    if (!from.is_integer()) value = round_to_whole(d, from, value);
    if (to.is_integer()) {
      return with_float(d, from, [&]<class From>(From) {
        return with_integer_or_byte(
            d, to, [&]<class To>(To) { return d.compute([](From a) { return clamp_to_integer<To>(a); }, value); });
      });
    }
    // 0 and 1 exist in every format, so clamping before the rounding is the same as after.
    if (clamp) value = saturate(d, from, value);
    value = to_floating(d, to, from, rectify ? relu(d, value) : value, rounding);
    return flush && to.kind == Type::kFloat && to.bytes == 4 ? flush_subnormal(d, to, value) : value;
  };
  if (!to.is_pair()) return d.set_result(d.operand(0), convert(1));
  const Reg high = convert(1);
  d.set_result(d.operand(0), pack_halves(d, convert(2), high));
}

}  // namespace

int take_rounding(Decoder& d) {
  if (d.take("rz")) return FE_TOWARDZERO;
  if (d.take("rm")) return FE_DOWNWARD;
  if (d.take("rp")) return FE_UPWARD;
  d.take("rn");
  return FE_TONEAREST;
}

void round_last_instruction(Decoder& d, Type result, int rounding) {
  if (rounding == FE_TONEAREST) return;
  Instruction& instruction = d.last_instruction();
  instruction.inner =
      std::exchange(instruction.run, result.is_16_bit_float() ? run_with_rounding : run_with_vector_rounding);
  instruction.immediate = rounding;
}

Reg flush_subnormal(Decoder& d, Type type, Reg value) {
  if (type.is_16_bit_float()) {
    const auto flush_both = [](uint32_t a, uint32_t exponent) {
      return a & (((a & exponent) != 0 ? 0xffff : 0x8000) | ((a >> 16 & exponent) != 0 ? 0xffff0000 : 0x80000000));
    };
    return d.compute(flush_both, value, d.constant(type.kind == Type::kHalf ? 0x7c00 : 0x7f80));
  }
  return with_float(d, type, [&]<class T>(T) {
    return d.compute([](T a) { return std::fabs(a) < std::numeric_limits<T>::min() ? std::copysign(T{0}, a) : a; },
                     value);
  });
}

Reg saturate(Decoder& d, Type type, Reg value) {
  return with_float(d, type, [&]<class T>(T) {
    return d.compute([](T a) { return a > 0 ? std::min(a, T{1}) : T{0}; }, value);  // a NaN gives 0
  });
}

Reg widen_half(Decoder& d, Type type, Reg value, int half) {
  return with_format(type, [&]<class Format>(Format) {
    return d.compute([](uint32_t a, uint32_t shift) { return Format::widen(a >> shift); }, value,
                     d.constant(16 * half));
  });
}

Reg narrow_to_half(Decoder& d, Type type, Reg value) {
  return with_format(type,
                     [&]<class Format>(Format) { return d.compute([](float a) { return Format::narrow(a); }, value); });
}

Reg pack_halves(Decoder& d, Reg low, Reg high) {
  return d.compute([](uint32_t a, uint32_t b) { return (a & 0xffff) | b << 16; }, low, high);
}

Reg relu(Decoder& d, Reg value) {
  return d.compute([](float a) { return a <= 0 ? 0.0F : a; }, value);
}

void add_convert_opcodes(OpcodeTable& table) { table.general.insert({"cvt", decode_cvt}); }

}  // namespace gpusim
