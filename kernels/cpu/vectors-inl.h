// Loops and functions on vectors, which the CPU kernels are built from. They use Highway, where a "tag" such as `d`
// names a vector's type and width. Highway compiles each "-inl.h" header once for each instruction set, which is why
// the guard below toggles.
#if defined(BERT_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BERT_VECTORS_INL_H
#undef BERT_VECTORS_INL_H
#else
#define BERT_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>
#include <limits>

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Wide = hn::CappedTag<float, 16>;
using Single = hn::CappedTag<float, 1>;
constexpr int64_t kLanes = hn::MaxLanes(Wide());

// Calls body(tag, index) on whole vectors, then on the remaining elements one by one.
template <class Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(Wide(), i);
  for (; i < count; ++i) body(Single(), i);
}

// The sum of the vectors that term(tag, index) returns.
template <class Term>
HWY_INLINE float sum_vectors(int64_t count, const Term& term) {
  auto even = hn::Zero(Wide());
  auto odd = hn::Zero(Wide());
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    even = hn::Add(even, term(Wide(), i));
    odd = hn::Add(odd, term(Wide(), i + kLanes));
  }
  for (; i + kLanes <= count; i += kLanes) even = hn::Add(even, term(Wide(), i));
  float total = hn::GetLane(hn::SumOfLanes(Wide(), hn::Add(even, odd)));
  for (; i < count; ++i) total += hn::GetLane(term(Single(), i));
  return total;
}

HWY_INLINE float max_of(const float* values, int64_t count) {
  auto top = hn::Set(Wide(), std::numeric_limits<float>::lowest());
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) top = hn::Max(top, hn::LoadU(Wide(), values + i));
  float result = hn::GetLane(hn::MaxOfLanes(Wide(), top));
  for (; i < count; ++i) result = std::max(result, values[i]);
  return result;
}

// sum = a + b; `sum` may be either of them.
HWY_INLINE void add_rows(const float* a, const float* b, float* sum, int64_t count) {
  for_each_vector(count, [&](auto d, int64_t i)
                             HWY_ATTR { hn::StoreU(hn::Add(hn::LoadU(d, a + i), hn::LoadU(d, b + i)), d, sum + i); });
}

HWY_INLINE void scale_row(const float* values, float factor, float* scaled, int64_t count) {
  for_each_vector(count, [&](auto d, int64_t i) HWY_ATTR {
    hn::StoreU(hn::Mul(hn::LoadU(d, values + i), hn::Set(d, factor)), d, scaled + i);
  });
}

// Horner's rule, with the highest coefficient first.
template <class D, class V, class... Rest>
HWY_INLINE V polynomial(D d, V x, float highest, Rest... rest) {
  V value = hn::Set(d, highest);
  ((value = hn::MulAdd(value, x, hn::Set(d, rest))), ...);
  return value;
}

// e^x for x up to about 0. Unlike Highway's Exp it passes a NaN on, and it gives 0 below -50, so that later products
// never meet denormals, which are slow.
template <class D, class V>
HWY_INLINE V exp_nonpositive(D d, V x) {
  const hn::RebindToSigned<D> integers;
  const auto power = hn::NearestInt(hn::Mul(x, hn::Set(d, 1.44269504F)));
  const V whole = hn::ConvertTo(d, power);
  // ln 2 in two parts, the first exact in few bits.
  const V rest = hn::NegMulAdd(whole, hn::Set(d, 1.42860682e-6F), hn::NegMulAdd(whole, hn::Set(d, 0.693145752F), x));
  const V series = polynomial(d, rest, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F);
  const V scale = hn::BitCast(d, hn::ShiftLeft<23>(hn::Add(power, hn::Set(integers, 127))));
  return hn::IfThenZeroElse(hn::Lt(x, hn::Set(d, -50.0F)), hn::Mul(series, scale));
}

// Replaces each value by e^(value - shift), and returns their sum.
HWY_INLINE float exponentiate(float* values, float shift, int64_t count) {
  return sum_vectors(count, [&](auto d, int64_t i) HWY_ATTR {
    const auto result = exp_nonpositive(d, hn::Sub(hn::LoadU(d, values + i), hn::Set(d, shift)));
    hn::StoreU(result, d, values + i);
    return result;
  });
}

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
