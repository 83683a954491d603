// LayerNorm of one row on the calling thread, for Embed and AddNorm.
#if defined(BERT_LAYER_NORM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BERT_LAYER_NORM_INL_H
#undef BERT_LAYER_NORM_INL_H
#else
#define BERT_LAYER_NORM_INL_H
#endif

#include <cmath>

#include "kernels/cpu/vectors-inl.h"
#include "kernels/ops.h"

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

// The row of norm.normalized holds the input on entry.
HWY_INLINE void normalize_row(const LayerNorm& norm, int64_t row, float* output) {
  const int64_t width = norm.normalized.cols;
  float* x = norm.normalized.row<float>(row);
  const float* gain = norm.gain.master.as<float>();
  const float* bias = norm.bias.master.as<float>();  // null without a bias
  const float mean = sum_vectors(width, [&](auto d, int64_t i) HWY_ATTR { return hn::LoadU(d, x + i); }) / width;
  const float squares = sum_vectors(width, [&](auto d, int64_t i) HWY_ATTR {
    const auto centred = hn::Sub(hn::LoadU(d, x + i), hn::Set(d, mean));
    return hn::Mul(centred, centred);
  });
  const float inverse_std = 1 / std::sqrt(squares / width + norm.epsilon);
  norm.inverse_std.as<float>()[row] = inverse_std;
  for_each_vector(width, [&](auto d, int64_t i) HWY_ATTR {
    const auto normalized = hn::Mul(hn::Sub(hn::LoadU(d, x + i), hn::Set(d, mean)), hn::Set(d, inverse_std));
    hn::StoreU(normalized, d, x + i);
    const auto shift = bias != nullptr ? hn::LoadU(d, bias + i) : hn::Zero(d);
    hn::StoreU(hn::MulAdd(normalized, hn::LoadU(d, gain + i), shift), d, output + i);
  });
}

// Adds to `sums`: the gain's gradient, then the bias's. `input_grad` may be `output_grad`.
HWY_INLINE void normalize_row_backward(const LayerNorm& norm, int64_t row, const float* output_grad, float* input_grad,
                                       float* sums) {
  const int64_t width = norm.normalized.cols;
  const float* x = norm.normalized.row<float>(row);
  const float* gain = norm.gain.master.as<float>();
  const float total = sum_vectors(width, [&](auto d, int64_t i) HWY_ATTR {
    const auto grad = hn::LoadU(d, output_grad + i);
    hn::StoreU(hn::MulAdd(grad, hn::LoadU(d, x + i), hn::LoadU(d, sums + i)), d, sums + i);
    hn::StoreU(hn::Add(grad, hn::LoadU(d, sums + width + i)), d, sums + width + i);
    const auto scaled = hn::Mul(grad, hn::LoadU(d, gain + i));
    hn::StoreU(scaled, d, input_grad + i);
    return scaled;
  });
  const float along_x = sum_vectors(
      width, [&](auto d, int64_t i) HWY_ATTR { return hn::Mul(hn::LoadU(d, input_grad + i), hn::LoadU(d, x + i)); });
  const float mean = total / width;
  const float slope = along_x / width;
  const float inverse_std = norm.inverse_std.as<float>()[row];
  for_each_vector(width, [&](auto d, int64_t i) HWY_ATTR {
    const auto centred = hn::Sub(hn::LoadU(d, input_grad + i), hn::Set(d, mean));
    const auto projected = hn::NegMulAdd(hn::LoadU(d, x + i), hn::Set(d, slope), centred);
    hn::StoreU(hn::Mul(projected, hn::Set(d, inverse_std)), d, input_grad + i);
  });
}

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
