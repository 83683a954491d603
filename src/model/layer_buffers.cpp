#include "model/layer_buffers.h"

#include <algorithm>

namespace bert {

LayerGradients LayerGradients::reserve(Arena& arena, DType dtype, const ModelSpec& spec, const DeviceBatch& buffers) {
  const int64_t hidden = spec.hidden_size;
  const int64_t most_rows = std::max(buffers.rows(), buffers.kept());
  return {.stream = arena.take(dtype, buffers.rows(), hidden),
          .branch = arena.take(dtype, most_rows, hidden),
          .context = arena.take(dtype, buffers.rows(), hidden),
          .wide = arena.take(dtype, most_rows, std::max(3 * hidden, spec.widened_size())),
          .gated = spec.is_gated ? arena.take(dtype, most_rows, spec.intermediate_size) : Tensor(),
          .normalized = spec.is_pre_norm() ? arena.take(dtype, most_rows, hidden) : Tensor()};
}

LayerActivations LayerActivations::reserve(Arena& arena, DType dtype, const ModelSpec& spec, int64_t rows,
                                           int64_t tail_rows, const LayerActivations& shared) {
  const int64_t hidden = spec.hidden_size;
  const auto take = [&](const Tensor& given, DType type, int64_t row_count, int64_t width) {
    return given.present() ? given : arena.take(type, row_count, width);
  };
  const auto take_join = [&](const JoinActivations& given) {
    return JoinActivations{take(given.sum, dtype, tail_rows, hidden),
                           take(given.statistics, DType::f32, tail_rows, spec.is_pre_norm() ? 2 : 1),
                           take(given.output, dtype, tail_rows, hidden)};
  };
  return {.qkv = take(shared.qkv, dtype, rows, 3 * hidden),
          .log_sum_exp = take(shared.log_sum_exp, DType::f32, spec.most_attention_heads(), rows),
          .context = take(shared.context, dtype, rows, hidden),
          .after_attention = take_join(shared.after_attention),
          .widened = take(shared.widened, dtype, tail_rows, spec.widened_size()),
          .activated = take(shared.activated, dtype, tail_rows, spec.intermediate_size),
          .after_feed_forward = take_join(shared.after_feed_forward)};
}

LayerActivations LayerActivations::cheap_to_find_again(const ModelSpec& spec) const {
  if (!spec.is_pre_norm()) return {.activated = activated};
  return {.after_attention = {.output = after_attention.output},
          .activated = activated,
          .after_feed_forward = {.output = after_feed_forward.output}};
}

LayerActivations LayerActivations::without_checkpoint(const ModelSpec& spec) const {
  LayerActivations rest = *this;
  if (spec.is_pre_norm()) {
    rest.after_feed_forward = {.output = after_feed_forward.output};
  } else {
    rest.after_feed_forward.output = {};
  }
  return rest;
}

}  // namespace bert
