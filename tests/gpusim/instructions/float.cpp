// Floating-point arithmetic. The .approx forms give the host's result, which is within their documented error.
#include <cmath>

#include "instructions/opcodes.h"

namespace gpusim {
namespace {

// Each operation is a template over float and double.
// clang-format off
template <class T> struct Add { T operator()(T a, T b) const { return a + b; } };
template <class T> struct Subtract { T operator()(T a, T b) const { return a - b; } };
template <class T> struct Multiply { T operator()(T a, T b) const { return a * b; } };
template <class T> struct Divide { T operator()(T a, T b) const { return a / b; } };
template <class T> struct MultiplyAdd { T operator()(T a, T b, T c) const { return std::fma(a, b, c); } };
template <class T> struct Negate { T operator()(T a) const { return -a; } };
template <class T> struct Absolute { T operator()(T a) const { return std::fabs(a); } };
template <class T> struct CopySign { T operator()(T sign, T value) const { return std::copysign(value, sign); } };
template <class T> struct Reciprocal { T operator()(T a) const { return 1 / a; } };
template <class T> struct Root { T operator()(T a) const { return std::sqrt(a); } };
template <class T> struct ReciprocalRoot { T operator()(T a) const { return 1 / std::sqrt(double{a}); } };
template <class T> struct Exp2 { T operator()(T a) const { return std::exp2(a); } };
template <class T> struct Log2 { T operator()(T a) const { return std::log2(a); } };
template <class T> struct Sine { T operator()(T a) const { return std::sin(a); } };
template <class T> struct Cosine { T operator()(T a) const { return std::cos(a); } };
template <class T> struct Tanh { T operator()(T a) const { return std::tanh(a); } };
// clang-format on

// div.approx multiplies by a reciprocal, which underflows for the largest divisors.
template <class T>
struct ApproximateDivide {
  T operator()(T a, T b) const { return std::fabs(b) > T{0x1p126} ? a * std::copysign(T{0}, b) : a / b; }
};

// A NaN loses to a number, and -0 is below +0.
template <class T>
struct Minimum {
  T operator()(T a, T b) const { return b < a || std::isnan(a) || (a == b && std::copysign(T{1}, b) < 0) ? b : a; }
};

template <class T>
struct Maximum {
  T operator()(T a, T b) const { return b > a || std::isnan(a) || (a == b && std::copysign(T{1}, a) < 0) ? b : a; }
};

template <class T>
struct MinimumOrNan {
  T operator()(T a, T b) const { return std::isunordered(a, b) ? a + b : Minimum<T>()(a, b); }
};

template <class T>
struct MaximumOrNan {
  T operator()(T a, T b) const { return std::isunordered(a, b) ? a + b : Maximum<T>()(a, b); }
};

// An f32 result for 16-bit operands. Rounding it again to 16 bits is harmless for every operation but fma, which
// therefore rounds to odd here.
struct HalfMultiplyAdd {
  float operator()(float a, float b, float c) const {
    const double exact = double{a} * b + c;
    const auto rounded = static_cast<float>(exact);
    auto bits = std::bit_cast<uint32_t>(rounded);
    if (rounded != exact && std::isfinite(rounded) && bits % 2 == 0)
      bits += std::fabs(exact) > std::fabs(rounded) ? 1 : -1;
    return std::bit_cast<float>(bits);
  }
};

// Decodes everything but the operation itself, of which `single` is the f32 form and `twice` the f64 form.
void decode_with(Decoder& d, size_t arity, Handler single, Handler twice, Handler for_halves) {
  const Type type = d.take_type();
  const int rounding = take_rounding(d);
  const bool flush = d.take("ftz");
  const bool clamp = d.take("sat");
  const bool rectify = type.is_16_bit_float() && d.take("relu");
  d.take_any({"approx", "full"});
  if (d.operand_count() != arity + 1 || (type.is_16_bit_float() && rounding != FE_TONEAREST)) d.reject();

  std::vector<Reg> sources;
  for (size_t i = 1; i <= arity; ++i) {
    sources.push_back(flush ? flush_subnormal(d, type, d.source(i, type)) : d.source(i, type));
  }
  Reg result = kNoReg;
  if (type.kind == Type::kFloat) {
    result = d.builder.temporary(type.bytes == 8);
    d.emit(type.bytes == 8 ? twice : single, {result}, sources);
    round_last_instruction(d, type, rounding);
    if (clamp) result = saturate(d, type, result);
  } else {
    for (int half = 0; half < (type.is_pair() ? 2 : 1); ++half) {
      std::vector<Reg> widened = sources;
      for (Reg& source : widened) source = widen_half(d, type, source, half);
      Reg value = d.builder.temporary(false);
      d.emit(for_halves, {value}, widened);
      if (clamp) value = saturate(d, {Type::kFloat, 4}, value);
      value = narrow_to_half(d, type, rectify ? relu(d, value) : value);
      result = half == 0 ? value : pack_halves(d, result, value);
    }
  }
  d.set_result(d.operand(0), flush ? flush_subnormal(d, type, result) : result);
}

template <template <class> class Operation, class ForHalves = Operation<float>>
void decode(Decoder& d) {
  using Single = Lanewise<Operation<float>>;
  decode_with(d, Single::kArguments.size(), Single::run, Lanewise<Operation<double>>::run, Lanewise<ForHalves>::run);
}

void decode_float_div(Decoder& d) { d.take("approx") ? decode<ApproximateDivide>(d) : decode<Divide>(d); }
void decode_float_min(Decoder& d) { d.take("NaN") ? decode<MinimumOrNan>(d) : decode<Minimum>(d); }
void decode_float_max(Decoder& d) { d.take("NaN") ? decode<MaximumOrNan>(d) : decode<Maximum>(d); }

void decode_testp(Decoder& d) {
  with_float(d, d.take_type(), [&]<class T>(T) {
    if (d.take("finite")) return d.map([](T a) { return std::isfinite(a); });
    if (d.take("infinite")) return d.map([](T a) { return std::isinf(a); });
    if (d.take("number")) return d.map([](T a) { return !std::isnan(a); });
    if (d.take("notanumber")) return d.map([](T a) { return std::isnan(a); });
    if (d.take("normal")) return d.map([](T a) { return std::isnormal(a) || a == 0; });  // PTX counts zeros as normal
    if (d.take("subnormal")) return d.map([](T a) { return std::fpclassify(a) == FP_SUBNORMAL; });
    d.reject();
  });
}

}  // namespace

void add_float_opcodes(OpcodeTable& table) {
  table.for_floats.insert({{"add", decode<Add>},           {"sub", decode<Subtract>},
                           {"mul", decode<Multiply>},      {"fma", decode<MultiplyAdd, HalfMultiplyAdd>},
                           {"mad", decode<MultiplyAdd>},   {"div", decode_float_div},
                           {"neg", decode<Negate>},        {"abs", decode<Absolute>},
                           {"copysign", decode<CopySign>}, {"min", decode_float_min},
                           {"max", decode_float_max},      {"rcp", decode<Reciprocal>},
                           {"sqrt", decode<Root>},         {"rsqrt", decode<ReciprocalRoot>},
                           {"ex2", decode<Exp2>},          {"lg2", decode<Log2>},
                           {"sin", decode<Sine>},          {"cos", decode<Cosine>},
                           {"tanh", decode<Tanh>},         {"testp", decode_testp}});
}

}  // namespace gpusim
