// Integer arithmetic. The library is built with -fwrapv, so signed overflow wraps as it does on the GPU.
#include <algorithm>

#include "instructions/opcodes.h"

namespace gpusim {
namespace {

template <class T>
using Doubled = std::conditional_t<
    std::is_signed_v<T>,
    std::conditional_t<sizeof(T) == 2, int32_t, std::conditional_t<sizeof(T) == 4, int64_t, __int128_t>>,
    std::conditional_t<sizeof(T) == 2, uint32_t, std::conditional_t<sizeof(T) == 4, uint64_t, __uint128_t>>>;

template <class T>
T high_product(T a, T b) {
  return static_cast<T>(Doubled<T>{a} * b >> 8 * sizeof(T));
}

int32_t clamp_to_s32(int64_t value) { return static_cast<int32_t>(std::clamp<int64_t>(value, INT32_MIN, INT32_MAX)); }

// The steps of extended precision: a + b or a - b, which may take the carry flag and, with .cc, set it.
void add_with_carry(Decoder& d, Type type, Reg a, Reg b, bool subtract, bool takes_carry) {
  const Reg carry = takes_carry ? d.builder.carry_flag() : d.constant(0);
  with_unsigned(d, type, [&]<class T>(T) {
    const Reg result = subtract ? d.compute([](T x, T y, uint32_t c) -> T { return x - y - c; }, a, b, carry)
                                : d.compute([](T x, T y, uint32_t c) -> T { return x + y + c; }, a, b, carry);
    if (d.take("cc")) {
      // A sum wrapped if it is below its first term, and a difference if it is above.
      auto wrapped = [](T low, T high, uint32_t c) { return c != 0 ? low <= high : low < high; };
      d.emit(Lanewise<decltype(wrapped)>::run, {d.builder.carry_flag()},
             {subtract ? a : result, subtract ? result : a, carry});
    }
    d.set_result(d.operand(0), result);
  });
}

template <bool kSubtract, bool kTakesCarry>
void decode_carrying(Decoder& d) {
  const Type type = d.take_type();
  add_with_carry(d, type, d.source(1, type), d.source(2, type), kSubtract, kTakesCarry);
}

template <bool kTakesCarry>
void decode_carrying_mad(Decoder& d) {
  const Type type = d.take_type();
  const Reg a = d.source(1, type);
  const Reg b = d.source(2, type);
  const Reg product = with_integer(d, type, [&]<class T>(T) {
    if (d.take("hi")) return d.compute([](T x, T y) { return high_product(x, y); }, a, b);
    if (!d.take("lo")) d.reject();
    return d.compute([](T x, T y) -> T { return x * y; }, a, b);
  });
  add_with_carry(d, type, product, d.source(3, type), false, kTakesCarry);
}

void decode_add(Decoder& d) {
  if (d.has("cc")) return decode_carrying<false, false>(d);
  if (d.take("s16x2") || d.take("u16x2")) {
    return d.map([](uint32_t a, uint32_t b) { return ((a + b) & 0xffff) | ((a >> 16) + (b >> 16)) << 16; });
  }
  const Type type = d.take_type();
  if (type.bytes == 4 && d.take("sat")) return d.map([](int32_t a, int32_t b) { return clamp_to_s32(int64_t{a} + b); });
  with_unsigned(d, type, [&]<class T>(T) { d.map([](T a, T b) -> T { return a + b; }); });
}

void decode_sub(Decoder& d) {
  if (d.has("cc")) return decode_carrying<true, false>(d);
  const Type type = d.take_type();
  if (type.bytes == 4 && d.take("sat")) return d.map([](int32_t a, int32_t b) { return clamp_to_s32(int64_t{a} - b); });
  with_unsigned(d, type, [&]<class T>(T) { d.map([](T a, T b) -> T { return a - b; }); });
}

void decode_mul(Decoder& d) {
  const Type type = d.take_type();
  if (d.take("lo")) return with_unsigned(d, type, [&]<class T>(T) { d.map([](T a, T b) -> T { return a * b; }); });
  with_integer(d, type, [&]<class T>(T) {
    if (d.take("hi")) return d.map([](T a, T b) { return high_product(a, b); });
    if constexpr (sizeof(T) < 8) {
      if (d.take("wide")) return d.map([](T a, T b) -> Doubled<T> { return Doubled<T>{a} * b; });
    }
    d.reject();
  });
}

void decode_mad(Decoder& d) {
  if (d.has("cc")) return decode_carrying_mad<false>(d);
  const Type type = d.take_type();
  if (d.take("lo"))
    return with_unsigned(d, type, [&]<class T>(T) { d.map([](T a, T b, T c) -> T { return a * b + c; }); });
  with_integer(d, type, [&]<class T>(T) {
    if (d.take("hi")) return d.map([](T a, T b, T c) -> T { return high_product(a, b) + c; });
    if constexpr (sizeof(T) < 8) {
      if (d.take("wide")) return d.map([](T a, T b, Doubled<T> c) -> Doubled<T> { return Doubled<T>{a} * b + c; });
    }
    d.reject();
  });
}

// Division by zero gives an unspecified value on the GPU, and no trap. Doubles divide 32-bit values exactly, and
// unlike integer division they vectorise.
template <class T>
T quotient(T a, T b) {
  if constexpr (sizeof(T) < 8) {
    const auto whole = static_cast<int64_t>(static_cast<double>(a) / static_cast<double>(b == 0 ? 1 : b));
    return static_cast<T>(b == 0 ? -1 : whole);
  } else {
    if (b == 0) return static_cast<T>(-1);
    return std::is_signed_v<T> && b == static_cast<T>(-1) ? 0 - a : a / b;
  }
}

void decode_div(Decoder& d) {
  with_integer(d, d.take_type(), [&]<class T>(T) { d.map([](T a, T b) { return quotient(a, b); }); });
}

void decode_rem(Decoder& d) {
  with_integer(d, d.take_type(), [&]<class T>(T) { d.map([](T a, T b) -> T { return a - quotient(a, b) * b; }); });
}

void decode_min(Decoder& d) {
  with_integer(d, d.take_type(), [&]<class T>(T) { d.map([](T a, T b) { return a < b ? a : b; }); });
}

void decode_max(Decoder& d) {
  with_integer(d, d.take_type(), [&]<class T>(T) { d.map([](T a, T b) { return a < b ? b : a; }); });
}

void decode_abs(Decoder& d) {
  with_unsigned(d, d.take_type(),
                [&]<class T>(T) { d.map([](std::make_signed_t<T> a) -> T { return a < 0 ? -a : a; }); });
}

void decode_neg(Decoder& d) {
  with_unsigned(d, d.take_type(), [&]<class T>(T) { d.map([](T a) -> T { return 0 - a; }); });
}

}  // namespace

void add_integer_opcodes(OpcodeTable& table) {
  table.general.insert({{"add", decode_add},
                        {"sub", decode_sub},
                        {"mul", decode_mul},
                        {"mad", decode_mad},
                        {"div", decode_div},
                        {"rem", decode_rem},
                        {"min", decode_min},
                        {"max", decode_max},
                        {"abs", decode_abs},
                        {"neg", decode_neg},
                        {"addc", decode_carrying<false, true>},
                        {"subc", decode_carrying<true, true>},
                        {"madc", decode_carrying_mad<true>}});
}

}  // namespace gpusim
