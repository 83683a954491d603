// Moves, logic, shifts and bit fields.
#include <algorithm>
#include <bit>

#include "instructions/opcodes.h"

namespace gpusim {
namespace {

template <class T>
constexpr uint32_t kBits = 8 * sizeof(T);

void pack(Decoder& d, Type type, std::span<const Operand> parts) {
  const unsigned part_bytes = type.bytes / parts.size();
  std::vector<Reg> values;
  for (const Operand& part : parts) values.push_back(d.source(part, {Type::kBits, part_bytes}));
  // Neighbours are joined until one value is left.
  for (unsigned bytes = part_bytes; values.size() > 1; bytes *= 2) {
    for (size_t i = 0; i < values.size() / 2; ++i) {
      const Reg low = values[2 * i];
      const Reg high = values[2 * i + 1];
      if (bytes == 1) values[i] = d.compute([](uint8_t a, uint8_t b) -> uint32_t { return a | b << 8; }, low, high);
      if (bytes == 2) values[i] = pack_halves(d, low, high);
      if (bytes == 4) values[i] = d.compute([](uint32_t a, uint32_t b) { return a | uint64_t{b} << 32; }, low, high);
    }
    values.resize(values.size() / 2);
  }
  d.set_result(d.operand(0), values[0]);
}

void unpack(Decoder& d, Type type, std::span<const Operand> parts) {
  const Reg whole = d.source(1, type);
  for (size_t i = 0; i < parts.size(); ++i) {
    const Reg shift = d.constant(8 * type.bytes / parts.size() * i);
    with_unsigned(d, type, [&]<class T>(T) {
      d.set_result(parts[i], d.compute([](T a, uint32_t n) { return static_cast<uint32_t>(a >> n); }, whole, shift));
    });
  }
}

void decode_mov(Decoder& d) {
  const Type type = d.take_type();
  if (d.parts(0).size() > 1) return unpack(d, type, d.parts(0));
  if (d.parts(1).size() > 1) return pack(d, type, d.parts(1));
  d.set_result(d.operand(0), d.source(1, type));
}

template <class Operation>
void decode_logic(Decoder& d) {
  const Type type = d.take_type();
  const Reg a = d.source(1, type);
  const Reg b = d.source(2, type);
  with_unsigned(d, type, [&]<class T>(T) {
    d.set_result(d.operand(0), d.compute([](T x, T y) -> T { return Operation()(x, y); }, a, b));
  });
}

void decode_not(Decoder& d) {
  const Type type = d.take_type();
  if (type.kind == Type::kPredicate) return d.map([](bool a) { return !a; });
  with_unsigned(d, type, [&]<class T>(T) { d.map([](T a) -> T { return ~a; }); });
}

void decode_lop3(Decoder& d) {
  d.take_type();
  d.map([](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
    uint32_t result = 0;
#pragma GCC unroll 8
    for (uint32_t row = 0; row < 8; ++row) {
      const uint32_t matches = ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
      result |= matches & (0 - (table >> row & 1));
    }
    return result;
  });
}

// Shift counts are clamped to the width, where C++ would leave the result undefined.
void decode_shl(Decoder& d) {
  with_unsigned(d, d.take_type(), [&]<class T>(T) {
    d.map([](T a, uint32_t n) -> T { return (a << n % kBits<T>)&(0 - static_cast<T>(n < kBits<T>)); });
  });
}

void decode_shr(Decoder& d) {
  with_integer(d, d.take_type(), [&]<class T>(T) {
    d.map([](T a, uint32_t n) -> T {
      const T shifted = a >> std::min(n, kBits<T> - 1);
      return std::is_signed_v<T> || n < kBits<T> ? shifted : 0;
    });
  });
}

void decode_shf(Decoder& d) {
  d.take_type();
  const std::string_view direction = d.take_any({"l", "r"});
  const std::string_view mode = d.take_any({"clamp", "wrap"});
  if (direction.empty() || mode.empty()) d.reject();
  const Reg low = d.source(1, kWord);
  const Reg high = d.source(2, kWord);
  const Reg count = mode == "clamp" ? d.compute([](uint32_t n) { return std::min(n, 32U); }, d.source(3, kWord))
                                    : d.compute([](uint32_t n) { return n % 32; }, d.source(3, kWord));
  const auto left = [](uint32_t a, uint32_t b, uint32_t n) -> uint32_t {
    return (uint64_t{b} << 32 | a) << n % 64 >> 32;
  };
  const auto right = [](uint32_t a, uint32_t b, uint32_t n) -> uint32_t { return (uint64_t{b} << 32 | a) >> n % 64; };
  d.set_result(d.operand(0), direction == "l" ? d.compute(left, low, high, count) : d.compute(right, low, high, count));
}

void decode_prmt(Decoder& d) {
  d.take_type();
  d.map([](uint32_t a, uint32_t b, uint32_t selectors) {
    uint32_t result = 0;
#pragma GCC unroll 4
    for (uint32_t i = 0; i < 4; ++i) {
      const uint32_t selector = selectors >> 4 * i;
      const uint32_t byte = ((selector & 4) != 0 ? b : a) >> 8 * (selector & 3) & 0xff;
      result |= ((selector & 8) != 0 ? (byte >> 7) * 0xff : byte) << 8 * i;  // bit 3 asks for the byte's sign
    }
    return result;
  });
}

// The lowest `count` bits.
template <class T>
T low_bits(uint32_t count) {
  return count >= kBits<T> ? static_cast<T>(~T{0}) : static_cast<T>((T{1} << count) - 1);
}

void decode_bfe(Decoder& d) {
  with_integer(d, d.take_type(), [&]<class T>(T) {
    d.map([](T a, uint8_t position, uint8_t length) -> T {
      using Unsigned = std::make_unsigned_t<T>;
      const uint32_t start = std::min<uint32_t>(position, kBits<T>);
      const auto field = low_bits<Unsigned>(std::min<uint32_t>(length, kBits<T> - start));
      const uint32_t sign_position = std::min<uint32_t>(position + length - 1, kBits<T> - 1);
      const bool negative = std::is_signed_v<T> && length != 0 && (a >> sign_position & 1) != 0;
      return (static_cast<Unsigned>(a) >> start % kBits<T> & field) | (negative ? ~field : 0);
    });
  });
}

void decode_bfi(Decoder& d) {
  with_unsigned(d, d.take_type(), [&]<class T>(T) {
    d.map([](T field, T base, uint8_t position, uint8_t length) -> T {
      if (position >= kBits<T>) return base;
      const T mask = low_bits<T>(length) << position;
      return (base & ~mask) | (field << position & mask);
    });
  });
}

void decode_popc(Decoder& d) {
  with_unsigned(d, d.take_type(), [&]<class T>(T) { d.map([](T a) { return std::popcount(a); }); });
}

void decode_clz(Decoder& d) {
  with_unsigned(d, d.take_type(), [&]<class T>(T) { d.map([](T a) { return std::countl_zero(a); }); });
}

void decode_brev(Decoder& d) {
  with_unsigned(d, d.take_type(), [&]<class T>(T) {
    d.map([](T a) {
      T reversed = 0;
      for (uint32_t i = 0; i < kBits<T>; ++i) reversed = reversed << 1 | (a >> i & 1);
      return reversed;
    });
  });
}

void decode_bfind(Decoder& d) {
  const Type type = d.take_type();
  if (type.kind != Type::kUnsigned) d.reject();
  with_unsigned(d, type, [&]<class T>(T) {
    if (d.take("shiftamt")) return d.map([](T a) { return a == 0 ? -1 : std::countl_zero(a); });
    d.map([](T a) { return static_cast<int>(kBits<T>) - 1 - std::countl_zero(a); });
  });
}

}  // namespace

void add_bit_opcodes(OpcodeTable& table) {
  table.general.insert({{"mov", decode_mov},
                        {"and", decode_logic<std::bit_and<>>},
                        {"or", decode_logic<std::bit_or<>>},
                        {"xor", decode_logic<std::bit_xor<>>},
                        {"not", decode_not},
                        {"lop3", decode_lop3},
                        {"shl", decode_shl},
                        {"shr", decode_shr},
                        {"shf", decode_shf},
                        {"prmt", decode_prmt},
                        {"bfe", decode_bfe},
                        {"bfi", decode_bfi},
                        {"popc", decode_popc},
                        {"clz", decode_clz},
                        {"brev", decode_brev},
                        {"bfind", decode_bfind}});
}

}  // namespace gpusim
