// The activations on vectors, for Linear and Gate.
#if defined(BERT_ACTIVATION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BERT_ACTIVATION_INL_H
#undef BERT_ACTIVATION_INL_H
#else
#define BERT_ACTIVATION_INL_H
#endif

#include "kernels/cpu/storage-inl.h"
#include "kernels/ops.h"

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

// Gives the activation's value and slope at x. The compiler removes whichever the caller ignores.
template <Activation kKind, class D, class V>
HWY_INLINE void evaluate(D d, V x, V& value, V& slope) {
  const V one = hn::Set(d, 1.0F);
  const auto negative = hn::Lt(x, hn::Zero(d));
  const V square = hn::Mul(x, x);
  if constexpr (kKind == Activation::gelu_tanh) {
    // 0.5 (1 + tanh u) is the logistic function of 2u.
    constexpr float kLinear = 2 * 0.7978845608F;
    constexpr float kCubic = kLinear * 0.044715F;
    const V decay = exp_nonpositive(d, hn::Mul(hn::Abs(x), polynomial(d, square, -kCubic, -kLinear)));
    const V upper = hn::Div(one, hn::Add(one, decay));
    const V lower = hn::Mul(decay, upper);
    const V gate = hn::IfThenElse(negative, lower, upper);
    value = hn::Mul(x, gate);
    slope = hn::MulAdd(hn::Mul(hn::Mul(lower, upper), x), polynomial(d, square, 3 * kCubic, kLinear), gate);
  } else if constexpr (kKind == Activation::gelu_erf) {
    // The normal distribution's tail by Abramowitz and Stegun 7.1.26, good to 1e-7.
    const V bell = exp_nonpositive(d, hn::Mul(square, hn::Set(d, -0.5F)));
    const V t = hn::Div(one, polynomial(d, hn::Abs(x), 0.3275911F * 0.70710678F, 1.0F));
    const V series = polynomial(d, t, 1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F);
    const V tail = hn::Mul(hn::Mul(series, t), hn::Mul(bell, hn::Set(d, 0.5F)));
    const V gate = hn::IfThenElse(negative, tail, hn::Sub(one, tail));
    value = hn::Mul(x, gate);
    slope = hn::MulAdd(hn::Mul(x, hn::Set(d, 0.39894228F)), bell, gate);
  } else if constexpr (kKind == Activation::relu) {
    const auto is_off = hn::Le(x, hn::Zero(d));  // false for a NaN, which must pass
    value = hn::IfThenZeroElse(is_off, x);
    slope = hn::IfThenZeroElse(is_off, one);
  } else {
    static_assert(kKind == Activation::tanh);
    const V decay = exp_nonpositive(d, hn::Mul(hn::Abs(x), hn::Set(d, -2.0F)));
    value = hn::CopySign(hn::Div(hn::Sub(one, decay), hn::Add(one, decay)), x);
    slope = hn::NegMulAdd(value, value, one);
  }
}

// Calls body(tag, index, value, slope) along a row of inputs.
template <class T, class Body>
HWY_INLINE void for_each_activated(Activation kind, const T* input, int64_t width, const Body& body) {
  const auto run = [&](auto constant) HWY_ATTR {
    for_each_vector(width, [&](auto d, int64_t i) HWY_ATTR {
      auto value = hn::Zero(d);
      auto slope = hn::Zero(d);
      evaluate<decltype(constant)::value>(d, load(d, input + i), value, slope);
      body(d, i, value, slope);
    });
  };
  switch (kind) {
    case Activation::none:
      return;
    case Activation::gelu_tanh:
      return run(std::integral_constant<Activation, Activation::gelu_tanh>());
    case Activation::gelu_erf:
      return run(std::integral_constant<Activation, Activation::gelu_erf>());
    case Activation::tanh:
      return run(std::integral_constant<Activation, Activation::tanh>());
    case Activation::relu:
      return run(std::integral_constant<Activation, Activation::relu>());
  }
}

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
