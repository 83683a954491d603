// The activations and their slopes, for Linear and Gate.
#pragma once

#include "kernels/cuda/common.cuh"

namespace bert::cuda {

struct Activated {
  float value;
  float slope;
};

BERT_DEVICE Activated gelu_by_tanh(float x) {
  // 0.5 (1 + tanh u) is the logistic function of 2u.
  constexpr float kLinear = 2 * 0.7978845608F;
  constexpr float kCubic = kLinear * 0.044715F;
  const float decay = exp2_fast(-fabsf(x) * (kLinear * kLog2E + kCubic * kLog2E * (x * x)));
  const float upper = reciprocal_fast(1.0F + decay);
  const float lower = decay * upper;
  const float gate = x < 0 ? lower : upper;
  return {x * gate, gate + lower * upper * x * (kLinear + 3 * kCubic * (x * x))};
}

// The normal distribution's tail by Abramowitz and Stegun 7.1.26, good to 1e-7, as on the CPU. It takes fewer
// instructions than erff(), and the slope shares its exponential.
BERT_DEVICE Activated gelu_by_erf(float x) {
  const float bell = exp2_fast(-0.5F * kLog2E * x * x);
  const float t = reciprocal_fast(1.0F + 0.3275911F * 0.70710678F * fabsf(x));
  const float half_series =
      (((0.5307027145F * t - 0.7265760135F) * t + 0.7107068705F) * t - 0.142248368F) * t + 0.127414796F;
  const float tail = half_series * t * bell;
  const float gate = x < 0 ? tail : 1.0F - tail;
  return {x * gate, gate + 0.39894228F * x * bell};
}

BERT_DEVICE Activated hyperbolic_tangent(float x) {
  const float value = tanhf(x);
  return {value, 1.0F - value * value};
}

// A NaN passes.
BERT_DEVICE Activated rectifier(float x) { return x <= 0 ? Activated{0, 0} : Activated{x, 1}; }

// Calls body(i, activated) for a group. The kind is tested once, outside the loop. nvcc does not check that a switch in
// device code has every case, but scripts/lint.sh does.
template <class Body>
BERT_DEVICE void for_each_activated(Activation kind, const Floats<>& x, const Body& body) {
  switch (kind) {
    case Activation::none:
      return;
    case Activation::gelu_tanh:
      return unrolled<kGroup>([&](int i) { body(i, gelu_by_tanh(x[i])); });
    case Activation::gelu_erf:
      return unrolled<kGroup>([&](int i) { body(i, gelu_by_erf(x[i])); });
    case Activation::tanh:
      return unrolled<kGroup>([&](int i) { body(i, hyperbolic_tangent(x[i])); });
    case Activation::relu:
      return unrolled<kGroup>([&](int i) { body(i, rectifier(x[i])); });
  }
}

}  // namespace bert::cuda
