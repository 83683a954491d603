// One step of the optimizer on the CPU. LAMB and AdamW take three sweeps: the gradient's norm, then the moments and the
// direction, then the weights. StableAdamW takes two: the norm and the relative squares, then the moments and the
// weights. In each sweep the threads take the chunks.
//
// Only exactly rounded operations are used, and sums have a fixed order, so every processor gives the same bits.
#include <cmath>

#include "kernels/cpu/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/update.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

// It keeps 16 running sums whatever the vectors' width, so that every instruction set adds in the same order.
template <class Term>
HWY_INLINE double sum_in_order(int64_t count, const Term& term) {
  constexpr int kSums = 16;
  double sums[kSums] = {};
  int64_t first = 0;
  for (; first + kSums <= count; first += kSums) {
#pragma omp simd
    for (int i = 0; i < kSums; ++i) sums[i] += term(first + i);
  }
  for (int i = 0; first + i < count; ++i) sums[i] += term(first + i);
  double total = 0;
  for (const double sum : sums) total += sum;
  return total;
}

double sum_of_squares(const float* values, int64_t count) {
  return sum_in_order(count, [values](int64_t i) HWY_ATTR { return double{values[i]} * values[i]; });
}

// Adam on one chunk. It holds a copy of the op, which cannot alias the stores, so its constants stay in registers.
struct ChunkMoments {
  HWY_INLINE ChunkMoments(const Update& shared, const UpdateChunk& chunk, float factor)
      : op(shared),
        gradient_factor(factor),
        grads(op.flat.grad.as<float>() + chunk.gradient_offset()),
        first(op.first_moment.as<float>() + chunk.moment_offset()),
        second(op.second_moment.as<float>() + chunk.moment_offset()) {}

  template <class D>
  static HWY_INLINE hn::Vec<D> times(D d, float factor, hn::Vec<D> vector) {
    return hn::Mul(hn::Set(d, factor), vector);
  }

  template <class D>
  HWY_INLINE hn::Vec<D> next_second(D d, int64_t i, hn::Vec<D> square) const {
    return hn::Add(times(d, op.beta2, hn::LoadU(d, second + i)), times(d, op.one_minus_beta2, square));
  }

  // With the second moment that advance() will find.
  template <class D>
  HWY_INLINE hn::Vec<D> relative_square(D d, int64_t i) const {
    const auto grad = times(d, gradient_factor, hn::LoadU(d, grads + i));
    const auto square = hn::Mul(grad, grad);
    const auto corrected = times(d, op.second_correction, next_second(d, i, square));
    return hn::Div(square, hn::Max(corrected, hn::Set(d, op.least_second_moment)));
  }

  // Advances the moments, and returns Adam's direction.
  template <class D>
  HWY_INLINE hn::Vec<D> advance(D d, int64_t i) const {
    const auto grad = times(d, gradient_factor, hn::LoadU(d, grads + i));
    const auto m = hn::Add(times(d, op.beta1, hn::LoadU(d, first + i)), times(d, op.one_minus_beta1, grad));
    const auto v = next_second(d, i, hn::Mul(grad, grad));
    const auto spread = hn::Add(hn::Sqrt(times(d, op.second_correction, v)), hn::Set(d, op.epsilon));
    hn::StoreU(m, d, first + i);
    hn::StoreU(v, d, second + i);
    return hn::Div(times(d, op.first_correction, m), spread);
  }

  Update op;
  float gradient_factor;
  float* grads;
  float* first;
  float* second;
};

// Advances the moments and replaces the gradient by the update's direction.
void find_direction(const Update& op, const UpdateChunk& chunk, float gradient_factor, float weight_decay) {
  const ChunkMoments moments(op, chunk, gradient_factor);
  const float* weights = op.flat.master.as<float>() + chunk.offset;
  for_each_vector(chunk.size, [&](auto d, int64_t i) HWY_ATTR {
    const auto decay = hn::Mul(hn::Set(d, weight_decay), hn::LoadU(d, weights + i));
    hn::StoreU(hn::Add(moments.advance(d, i), decay), d, moments.grads + i);
  });
}

double sum_of_relative_squares(const Update& op, const UpdateChunk& chunk, float gradient_factor) {
  constexpr int64_t kPiece = 1024;  // its terms stay in the first-level cache
  const ChunkMoments moments(op, chunk, gradient_factor);
  float terms[kPiece];
  double total = 0;
  for (int64_t done = 0; done < chunk.size; done += kPiece) {
    const int64_t count = std::min(kPiece, chunk.size - done);
    for_each_vector(
        count, [&](auto d, int64_t i) HWY_ATTR { hn::StoreU(moments.relative_square(d, done + i), d, terms + i); });
    total += sum_in_order(count, [&](int64_t i) HWY_ATTR { return double{terms[i]}; });
  }
  return total;
}

// The decay joins the step first, since by itself it may be only a few of a weight's last bits.
void take_stable_step(const Update& op, const UpdateChunk& chunk, float gradient_factor, float step_size, float decay) {
  const ChunkMoments moments(op, chunk, gradient_factor);
  float* weights = op.flat.master.as<float>() + chunk.offset;
  for_each_vector(chunk.size, [&](auto d, int64_t i) HWY_ATTR {
    const auto weight = hn::LoadU(d, weights + i);
    const auto step =
        hn::Add(hn::Mul(hn::Set(d, step_size), moments.advance(d, i)), hn::Mul(hn::Set(d, decay), weight));
    hn::StoreU(hn::Sub(weight, step), d, weights + i);
  });
}

void take_step(float* weights, const float* direction, float step_size, int64_t count) {
  for_each_vector(count, [&](auto d, int64_t i) HWY_ATTR {
    const auto step = hn::Mul(hn::Set(d, step_size), hn::LoadU(d, direction + i));
    hn::StoreU(hn::Sub(hn::LoadU(d, weights + i), step), d, weights + i);
  });
}

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bert::cpu {

HWY_EXPORT(sum_of_squares);
HWY_EXPORT(find_direction);
HWY_EXPORT(sum_of_relative_squares);
HWY_EXPORT(take_stable_step);
HWY_EXPORT(take_step);

namespace {

double weight_squares(const Update& op, const UpdateChunk& chunk) {
  return HWY_DYNAMIC_DISPATCH(sum_of_squares)(op.flat.master.as<float>() + chunk.offset, chunk.size);
}

double gradient_squares(const Update& op, const UpdateChunk& chunk) {
  return HWY_DYNAMIC_DISPATCH(sum_of_squares)(op.flat.grad.as<float>() + chunk.gradient_offset(), chunk.size);
}

double norm_of_chunks(const Update& op, int64_t first, int64_t count, int column) {
  double total = 0;
  for (int64_t chunk = first; chunk < first + count; ++chunk) total += op.chunk_sums.row<double>(chunk)[column];
  return std::sqrt(total);
}

float step_size(const Update& op, const UpdateSegment& segment) {
  return op.step_size(segment, norm_of_chunks(op, segment.first_chunk, segment.chunk_count, 0),
                      norm_of_chunks(op, segment.first_chunk, segment.chunk_count, 1));
}

double relative_squares(const Update& op, const UpdateChunk& chunk, double norm) {
  return HWY_DYNAMIC_DISPATCH(sum_of_relative_squares)(op, chunk, op.gradient_factor(norm));
}

// The first sweep has found the relative squares of the gradient as it would be without clipping.
void finish_stable_update(const Update& op, double norm, const Context& context) {
  const auto* chunks = op.chunks.as<UpdateChunk>();
  const auto* segments = op.segments.as<UpdateSegment>();
  if (op.clips(norm)) {
    for_each_task("update", op.chunks.rows, context, [&](int64_t i, int /*thread*/) {
      op.chunk_sums.row<double>(i)[1] = relative_squares(op, chunks[i], norm);
    });
  }
  for (int64_t i = 0; i < op.segments.rows; ++i) {
    const double root = norm_of_chunks(op, segments[i].first_chunk, segments[i].chunk_count, 1);
    op.step_sizes.as<float>()[i] = op.stable_step_size(root / std::sqrt(op.size_of_tensor(segments[i])));
  }
  for_each_task("update", op.chunks.rows, context, [&](int64_t i, int /*thread*/) {
    const float size = op.step_sizes.as<float>()[chunks[i].segment];
    const auto kernel = HWY_DYNAMIC_DISPATCH(take_stable_step);
    kernel(op, chunks[i], op.gradient_factor(norm), size, op.stable_decay(segments[chunks[i].segment], size));
  });
}

}  // namespace

void update(const Update& op, const Context& context) {
  const auto* chunks = op.chunks.as<UpdateChunk>();
  const auto* segments = op.segments.as<UpdateSegment>();
  for_each_task("update", op.chunks.rows, context, [&](int64_t i, int /*thread*/) {
    op.chunk_sums.row<double>(i)[0] = gradient_squares(op, chunks[i]);
    if (op.is_stable) op.chunk_sums.row<double>(i)[1] = relative_squares(op, chunks[i], 0);
  });
  const double norm = norm_of_chunks(op, 0, op.chunks.rows, 0) / op.loss_scale;
  *op.grad_norm.as<double>() = norm;
  if (!std::isfinite(norm)) return;
  if (op.is_stable) return finish_stable_update(op, norm, context);

  for_each_task("update", op.chunks.rows, context, [&](int64_t i, int /*thread*/) {
    const UpdateSegment& segment = segments[chunks[i].segment];
    HWY_DYNAMIC_DISPATCH(find_direction)(op, chunks[i], op.gradient_factor(norm), segment.weight_decay);
    if (segment.uses_trust_ratio == 0) return;
    op.chunk_sums.row<double>(i)[0] = weight_squares(op, chunks[i]);
    op.chunk_sums.row<double>(i)[1] = gradient_squares(op, chunks[i]);
  });

  for (int64_t i = 0; i < op.segments.rows; ++i) op.step_sizes.as<float>()[i] = step_size(op, segments[i]);
  for_each_task("update", op.chunks.rows, context, [&](int64_t i, int /*thread*/) {
    const UpdateChunk& chunk = chunks[i];
    const auto kernel = HWY_DYNAMIC_DISPATCH(take_step);
    kernel(op.flat.master.as<float>() + chunk.offset, op.flat.grad.as<float>() + chunk.gradient_offset(),
           op.step_sizes.as<float>()[chunk.segment], chunk.size);
  });
}

}  // namespace bert::cpu
#endif
