#include "model/encoder_layer.h"

#include <algorithm>

namespace bert {

LayerGradients LayerGradients::reserve(Arena& arena, DType dtype, const ModelSpec& spec, const DeviceBatch& buffers) {
  const int64_t hidden = spec.hidden_size;
  const int64_t most_rows = std::max(buffers.rows(), buffers.kept());
  return {.stream = arena.take(dtype, buffers.rows(), hidden),
          .branch = arena.take(dtype, most_rows, hidden),
          .context = arena.take(dtype, buffers.rows(), hidden),
          .wide = arena.take(dtype, most_rows, std::max(3 * hidden, spec.intermediate_size))};
}

LayerActivations LayerActivations::reserve(Arena& arena, DType dtype, const ModelSpec& spec, int64_t rows,
                                           int64_t tail_rows, const Tensor& activated) {
  const int64_t hidden = spec.hidden_size;
  return {.qkv = arena.take(dtype, rows, 3 * hidden),
          .log_sum_exp = arena.take(DType::f32, spec.most_attention_heads(), rows),
          .context = arena.take(dtype, rows, hidden),
          .attention_normalized = arena.take(dtype, tail_rows, hidden),
          .attention_inverse_std = arena.take(DType::f32, tail_rows, 1),
          .attended = arena.take(dtype, tail_rows, hidden),
          .pre_activation = arena.take(dtype, tail_rows, spec.intermediate_size),
          .activated = activated.present() ? activated : arena.take(dtype, tail_rows, spec.intermediate_size),
          .output_normalized = arena.take(dtype, tail_rows, hidden),
          .output_inverse_std = arena.take(DType::f32, tail_rows, 1)};
}

EncoderLayer::EncoderLayer(Arena& arena, const ParameterStore& parameters, int64_t index, Rows rows,
                           const Variable& input, const LayerActivations& saved, const LayerGradients& gradients)
    : spec_(parameters.spec()), index_(index), saved_(saved), gradients_(gradients), input_(input) {
  const LayerNames& names = spec_.layers[index].names;
  first_gradient_ = parameters.table().at(names.query + ".weight").gradient_offset();
  qkv_ = parameters.dense(names.query, 3);
  attention_output_ = parameters.dense(names.attention_output);
  attention_norm_ =
      parameters.layer_norm(names.attention_norm, saved.attention_normalized, saved.attention_inverse_std);
  intermediate_ = parameters.dense(names.intermediate);
  ffn_output_ = parameters.dense(names.output);
  output_norm_ = parameters.layer_norm(names.output_norm, saved.output_normalized, saved.output_inverse_std);

  const Tensor& tail = saved.attended;
  if (rows == Rows::kept) {
    kept_ = {arena.take_variable(tail.dtype, tail.rows, tail.cols),
             arena.take_variable(tail.dtype, tail.rows, tail.cols)};
  }
  output_ = {arena.take(tail.dtype, tail.rows, tail.cols), kept_ ? kept_->input.grad : gradients.stream};
}

Tensor EncoderLayer::key_bias_grad() const {
  return qkv_.bias.grad.present() ? qkv_.bias.grad.view(spec_.hidden_size, 1, spec_.hidden_size) : Tensor();
}

void EncoderLayer::append_ops(std::vector<Op>& ops, const DeviceBatch& batch, const ForwardOptions& options) const {
  switch (spec_.norm_placement) {
    case NormPlacement::after_residual:
    case NormPlacement::before_branch:
      return append_post_norm_ops(ops, batch, options);
  }
}

void EncoderLayer::append_post_norm_ops(std::vector<Op>& ops, const DeviceBatch& batch,
                                        const ForwardOptions& options) const {
  const LayerSpec& layer = spec_.layers[index_];
  // A saved value, with its gradient in one of the buffers that all layers share.
  const auto variable = [](const Tensor& value, const Tensor& grad, int64_t rows) {
    return Variable{value.first_rows(rows), grad.view(0, rows, value.cols)};
  };
  const int64_t all_rows = batch.rows();
  Variable input = input_.first_rows(all_rows);
  const Variable qkv = variable(saved_.qkv, gradients_.wide, all_rows);
  Variable context = variable(saved_.context, gradients_.context, all_rows);

  // Attention. One product gives Q, K and V. The input also feeds the residual, so its gradient is added to.
  ops.emplace_back(Linear{.input = input,
                          .weight = qkv_.weight,
                          .bias = qkv_.bias,
                          .output = qkv,
                          .input_grad = Write::accumulate,
                          .reader_has_tail = true});
  ops.emplace_back(Attention{.qkv = qkv,
                             .offsets = batch.offsets,
                             .sequence_keys = batch.sequence_keys,
                             .heads = narrow<int32_t>(layer.attention.heads),
                             .max_length = batch.max_length,
                             .real_rows = batch.real_rows(),
                             .dropout = options.dropout_at(index_ + 1, 0, layer.attention.dropout),
                             .log_sum_exp = saved_.log_sum_exp.view(0, layer.attention.heads, all_rows),
                             .output = context,
                             .qkv_bias_grad = qkv_.bias.grad});

  // From here on no token looks at another, so the last layer can drop the rows that the head does not read.
  const int64_t rows = kept_ ? batch.kept() : all_rows;
  if (kept_) {
    ops.emplace_back(GatherRows{context, batch.kept_rows, kept_->context.first_rows(rows)});
    ops.emplace_back(GatherRows{input, batch.kept_rows, kept_->input.first_rows(rows)});
    context = kept_->context.first_rows(rows);
    input = kept_->input.first_rows(rows);
  }

  // to = norm(dropout(dense(from)) + residual). AddNorm adds the dense layer's bias, which saves a sweep over memory.
  const auto project_and_add = [&](const Variable& from, const LinearTail& tail, const Dense& dense, Dropout dropout,
                                   const Variable& residual, const LayerNorm& norm, const Variable& to) {
    const Variable branch = variable(norm.normalized, gradients_.branch, rows);
    ops.emplace_back(Linear{.input = from, .weight = dense.weight, .output = branch, .input_tail = tail});
    ops.emplace_back(AddNorm{.input = branch,
                             .input_bias = dense.bias,
                             .dropout = dropout,
                             .row_keys = kept_ ? batch.kept_row_keys : batch.row_keys,
                             .residual = residual,
                             .norm = first_rows(norm, rows),
                             .output = to});
  };
  const Variable attended = variable(saved_.attended, output_.grad, rows);
  const Variable inner = variable(saved_.activated, gradients_.wide, rows);

  project_and_add(context, {}, attention_output_, options.dropout_at(index_ + 1, 1, layer.attention_output_dropout),
                  input, attention_norm_, attended);

  // The feed-forward network: widen to I, activate, and narrow to H again.
  const Linear widen{.input = attended,
                     .weight = intermediate_.weight,
                     .bias = intermediate_.bias,
                     .output = inner,
                     .input_grad = Write::accumulate,
                     .activation = spec_.activation,
                     .pre_activation = saved_.pre_activation.first_rows(rows),
                     .reader_has_tail = true};
  ops.emplace_back(widen);
  project_and_add(inner, widen.tail(), ffn_output_, options.dropout_at(index_ + 1, 2, layer.feed_forward_dropout),
                  attended, output_norm_, output_.first_rows(rows));
}

}  // namespace bert
