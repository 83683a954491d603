// Comparisons and selection.
#include <cmath>

#include "instructions/opcodes.h"

namespace gpusim {
namespace {

template <class T>
Reg compare_as(Decoder& d, std::string_view test, Reg a, Reg b) {
  if (test == "eq") return d.compute([](T x, T y) { return x == y; }, a, b);
  if (test == "ne") return d.compute([](T x, T y) -> bool { return (x < y) | (x > y); }, a, b);
  if (test == "lt" || test == "lo") return d.compute([](T x, T y) { return x < y; }, a, b);
  if (test == "le" || test == "ls") return d.compute([](T x, T y) { return x <= y; }, a, b);
  if (test == "gt" || test == "hi") return compare_as<T>(d, "lt", b, a);
  if (test == "ge" || test == "hs") return compare_as<T>(d, "le", b, a);
  if constexpr (std::is_floating_point_v<T>) {
    // The forms that end in u are true when either side is a NaN.
    if (test == "equ") return d.compute([](T x, T y) { return !((x < y) | (x > y)); }, a, b);
    if (test == "neu") return d.compute([](T x, T y) { return x != y; }, a, b);
    if (test == "ltu") return d.compute([](T x, T y) { return !(x >= y); }, a, b);
    if (test == "leu") return d.compute([](T x, T y) { return !(x > y); }, a, b);
    if (test == "gtu") return compare_as<T>(d, "ltu", b, a);
    if (test == "geu") return compare_as<T>(d, "leu", b, a);
    if (test == "num") return d.compute([](T x, T y) { return !std::isunordered(x, y); }, a, b);
    if (test == "nan") return d.compute([](T x, T y) { return std::isunordered(x, y); }, a, b);
  }
  d.reject();
}

// What set and setp have in common: a test of operands 1 and 2, perhaps combined with operand 3.
class Comparison {
 public:
  Comparison(Decoder& d, Type type)
      : d_(d),
        type_(type),
        test_(d.take_any({"eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs", "equ", "neu", "ltu", "leu", "gtu",
                          "geu", "num", "nan"})),
        combiner_(d.take_any({"and", "or", "xor"})),
        a_(d.source(1, type)),
        b_(d.source(2, type)) {
    if (!d.take("ftz")) return;
    a_ = flush_subnormal(d, type, a_);
    b_ = flush_subnormal(d, type, b_);
  }

  Reg test(int half) {
    if (type_.is_16_bit_float()) {
      return compare_as<float>(d_, test_, widen_half(d_, type_, a_, half), widen_half(d_, type_, b_, half));
    }
    const auto compare = [&]<class T>(T) { return compare_as<T>(d_, test_, a_, b_); };
    return type_.is_integer() ? with_integer(d_, type_, compare) : with_float(d_, type_, compare);
  }

  Reg combine(Reg outcome) {
    if (combiner_.empty()) return outcome;
    const Reg other = d_.source(3, kPredicate);
    if (combiner_ == "and") return d_.compute([](uint32_t x, uint32_t y) { return x & y; }, outcome, other);
    if (combiner_ == "or") return d_.compute([](uint32_t x, uint32_t y) { return x | y; }, outcome, other);
    return d_.compute([](uint32_t x, uint32_t y) { return x ^ y; }, outcome, other);
  }

 private:
  Decoder& d_;
  Type type_;
  std::string_view test_;
  std::string_view combiner_;
  Reg a_;
  Reg b_;
};

// A second destination gets the opposite outcome or, for a pair of 16-bit floats, that of the upper halves.
void decode_setp(Decoder& d) {
  const Type type = d.take_type();
  Comparison comparison(d, type);
  const Reg outcome = comparison.test(0);
  const Reg first = comparison.combine(outcome);
  if (d.parts(0).size() == 2) {
    const Reg second = type.is_pair() ? comparison.test(1) : d.compute([](bool a) { return !a; }, outcome);
    d.set_result(d.parts(0)[1], comparison.combine(second));
  }
  d.set_result(d.parts(0)[0], first);
}

// True is 1.0 in a floating-point destination, and all ones in an integer.
void decode_set(Decoder& d) {
  const Type to = d.take_type();
  const Type from = d.take_type();
  Comparison comparison(d, from);
  uint32_t truth = to.kind == Type::kFloat ? std::bit_cast<uint32_t>(1.0F) : UINT32_MAX;
  if (to.is_16_bit_float()) truth = with_format(to, []<class Format>(Format) { return Format::narrow(1); });
  const auto value = [&](int half) {
    const Reg outcome = comparison.combine(comparison.test(half));
    return d.compute([](uint32_t flag, uint32_t bits) { return flag * bits; }, outcome, d.constant(truth));
  };
  d.set_result(d.operand(0), from.is_pair() ? pack_halves(d, value(0), value(1)) : value(0));
}

void decode_selp(Decoder& d) {
  const Type type = d.take_type();
  const Reg a = d.source(1, type);
  const Reg b = d.source(2, type);
  const Reg condition = d.source(3, kPredicate);
  with_unsigned(d, type, [&]<class T>(T) {
    d.set_result(d.operand(0), d.compute([](T x, T y, uint32_t c) { return c != 0 ? x : y; }, a, b, condition));
  });
}

}  // namespace

void add_compare_opcodes(OpcodeTable& table) {
  table.general.insert({{"setp", decode_setp}, {"set", decode_set}, {"selp", decode_selp}});
}

}  // namespace gpusim
