// LayerNorm of one row on the calling thread, for Embed, AddNorm and ResidualNorm.
#if defined(BERT_LAYER_NORM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BERT_LAYER_NORM_INL_H
#undef BERT_LAYER_NORM_INL_H
#else
#define BERT_LAYER_NORM_INL_H
#endif

#include <cmath>

#include "kernels/cpu/storage-inl.h"
#include "kernels/ops.h"

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

struct RowStatistics {
  float mean;
  float inverse_std;

  template <class D>
  HWY_INLINE hn::Vec<D> normalized(D d, const float* x) const {
    return hn::Mul(hn::Sub(hn::LoadU(d, x), hn::Set(d, mean)), hn::Set(d, inverse_std));
  }
};

HWY_INLINE RowStatistics statistics_of(const float* x, int64_t width, float epsilon) {
  const float mean = sum_vectors(width, [&](auto d, int64_t i) HWY_ATTR { return hn::LoadU(d, x + i); }) / width;
  const float squares = sum_vectors(width, [&](auto d, int64_t i) HWY_ATTR {
    const auto centred = hn::Sub(hn::LoadU(d, x + i), hn::Set(d, mean));
    return hn::Mul(centred, centred);
  });
  return {mean, 1 / std::sqrt(squares / width + epsilon)};
}

// output = gain * normalized(tag, index) + bias.
template <class Normalized>
HWY_INLINE void scale_and_shift(const Parameter& gain, const Parameter& bias, const Normalized& normalized,
                                float* output) {
  const float* gains = gain.master.as<float>();
  const float* shifts = bias.master.as<float>();  // null without a bias
  for_each_vector(gain.master.cols, [&](auto d, int64_t i) HWY_ATTR {
    const auto shift = shifts != nullptr ? hn::LoadU(d, shifts + i) : hn::Zero(d);
    hn::StoreU(hn::MulAdd(normalized(d, i), hn::LoadU(d, gains + i), shift), d, output + i);
  });
}

// Normalizes `x` in place, and saves it as the row of norm.normalized.
HWY_INLINE void normalize_row(const LayerNorm& norm, int64_t row, float* x, float* output) {
  const RowStatistics statistics = statistics_of(x, norm.normalized.cols, norm.epsilon);
  norm.inverse_std.as<float>()[row] = statistics.inverse_std;
  const auto normalize_in_place = [&](auto d, int64_t i) HWY_ATTR {
    const auto normalized = statistics.normalized(d, x + i);
    hn::StoreU(normalized, d, x + i);
    return normalized;
  };
  scale_and_shift(norm.gain, norm.bias, normalize_in_place, output);
  write_row(x, norm.normalized, row);
}

// `x` is the normalized row. Adds to `sums`: the gain's gradient, then the bias's. `input_grad` may be `output_grad`.
HWY_INLINE void normalize_backward(const Parameter& gain, const float* x, float inverse_std, const float* output_grad,
                                   float* input_grad, float* sums) {
  const int64_t width = gain.master.cols;
  const float* gains = gain.master.as<float>();
  const float total = sum_vectors(width, [&](auto d, int64_t i) HWY_ATTR {
    const auto grad = hn::LoadU(d, output_grad + i);
    hn::StoreU(hn::MulAdd(grad, hn::LoadU(d, x + i), hn::LoadU(d, sums + i)), d, sums + i);
    hn::StoreU(hn::Add(grad, hn::LoadU(d, sums + width + i)), d, sums + width + i);
    const auto scaled = hn::Mul(grad, hn::LoadU(d, gains + i));
    hn::StoreU(scaled, d, input_grad + i);
    return scaled;
  });
  const float along_x = sum_vectors(
      width, [&](auto d, int64_t i) HWY_ATTR { return hn::Mul(hn::LoadU(d, input_grad + i), hn::LoadU(d, x + i)); });
  const float mean = total / width;
  const float slope = along_x / width;
  for_each_vector(width, [&](auto d, int64_t i) HWY_ATTR {
    const auto centred = hn::Sub(hn::LoadU(d, input_grad + i), hn::Set(d, mean));
    const auto projected = hn::NegMulAdd(hn::LoadU(d, x + i), hn::Set(d, slope), centred);
    hn::StoreU(hn::Mul(projected, hn::Set(d, inverse_std)), d, input_grad + i);
  });
}

HWY_INLINE void normalize_row_backward(const LayerNorm& norm, int64_t row, const float* output_grad, float* input_grad,
                                       float* sums, Room room) {
  normalize_backward(norm.gain, read_row(norm.normalized, row, room), norm.inverse_std.as<float>()[row], output_grad,
                     input_grad, sums);
}

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
