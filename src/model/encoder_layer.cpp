#include "model/encoder_layer.h"

namespace bert {
namespace {

// The sites of a layer's stage, which draw different masks.
constexpr int kProbabilitiesSite = 0;
constexpr int kAttentionOutputSite = 1;
constexpr int kFeedForwardSite = 2;
constexpr int kGateSite = 3;

// A saved value, with its gradient in one of the buffers that all layers share.
Variable with_gradient(const Tensor& value, const Tensor& grad, int64_t rows) {
  return {value.first_rows(rows), grad.view(0, rows, value.cols)};
}

// An input that also feeds the residual stream has its gradient added to the stream's.
Write input_grad_mode(bool is_stream) { return is_stream ? Write::accumulate : Write::overwrite; }

}  // namespace

EncoderLayer::EncoderLayer(Arena& arena, const ParameterStore& parameters, int64_t index, Rows rows,
                           const Variable& input, const LayerActivations& saved, const LayerGradients& gradients,
                           const Tensor& rotation, const Tensor& input_stream)
    : spec_(parameters.spec()),
      index_(index),
      saved_(saved),
      gradients_(gradients),
      rotation_(rotation),
      input_stream_(input_stream),
      input_(input) {
  const LayerSpec& layer = spec_.layers[index];
  const LayerNames& names = layer.names;
  if (layer.attention.is_rotated() && !rotation.present()) fail("layer {} was given no table of rotations", index);
  first_gradient_ = parameters.table().at(names.query + ".weight").gradient_offset();
  qkv_ = parameters.dense(names.query, names.has_one_qkv() ? 1 : 3);
  intermediate_ = parameters.dense(names.intermediate);
  const auto join = [&](const std::string& dense, const std::string& norm, const JoinActivations& buffers, int site,
                        double dropout) {
    return Join{parameters.dense(dense), parameters.layer_norm(norm, buffers.sum, buffers.statistics), buffers.output,
                site, dropout};
  };
  after_attention_ = join(names.attention_output, names.attention_norm, saved.after_attention, kAttentionOutputSite,
                          layer.attention_output_dropout);
  after_feed_forward_ =
      join(names.output, names.output_norm, saved.after_feed_forward, kFeedForwardSite, layer.feed_forward_dropout);
  if (index + 1 == spec_.layer_count()) after_feed_forward_.stream_grad = Write::overwrite;

  const Tensor& output = after_feed_forward_.output;
  if (rows == Rows::kept) {
    kept_ = {arena.take_variable(output.dtype, output.rows, output.cols),
             arena.take_variable(output.dtype, output.rows, output.cols)};
  }
  const Tensor& stream_grad = kept_ ? kept_->stream.grad : gradients.stream;
  output_ = {output, spec_.is_pre_norm() ? gradients.normalized : stream_grad};
}

Tensor EncoderLayer::key_bias_grad() const {
  if (!qkv_.bias.grad.present() || rotation_.present()) return {};
  return qkv_.bias.grad.view(spec_.hidden_size, 1, spec_.hidden_size);
}

void EncoderLayer::append_ops(std::vector<Op>& ops, const DeviceBatch& batch, const ForwardOptions& options) const {
  const Pass pass{ops, batch, options, kept_ ? batch.kept_row_keys : batch.row_keys};
  Variable context = append_attention(pass);
  Variable stream = input_stream_.present() ? with_gradient(input_stream_, gradients_.stream, batch.rows())
                                            : input_.first_rows(batch.rows());

  // From here on no token looks at another, so the last layer can drop the rows that the head does not read.
  if (kept_) {
    ops.emplace_back(GatherRows{context, batch.kept_rows, kept_->context.first_rows(batch.kept())});
    ops.emplace_back(GatherRows{stream, batch.kept_rows, kept_->stream.first_rows(batch.kept())});
    context = kept_->context.first_rows(batch.kept());
    stream = kept_->stream.first_rows(batch.kept());
  }

  const Variable attended = append_join(pass, after_attention_, {context}, stream);
  append_join(pass, after_feed_forward_, append_widening(pass, attended), stream);
}

// One product gives Q, K and V.
Variable EncoderLayer::append_attention(const Pass& pass) const {
  const AttentionSpec& attention = spec_.layers[index_].attention;
  const DeviceBatch& batch = pass.batch;
  const Variable qkv = with_gradient(saved_.qkv, gradients_.wide, batch.rows());
  const Variable context = with_gradient(saved_.context, gradients_.context, batch.rows());
  pass.ops.emplace_back(Linear{.input = input_.first_rows(batch.rows()),
                               .weight = qkv_.weight,
                               .bias = qkv_.bias,
                               .output = qkv,
                               .input_grad = input_grad_mode(!input_stream_.present()),
                               .reader_has_tail = true});
  pass.ops.emplace_back(Attention{.qkv = qkv,
                                  .offsets = batch.offsets,
                                  .sequence_keys = batch.sequence_keys,
                                  .heads = narrow<int32_t>(attention.heads),
                                  .max_length = batch.max_length,
                                  .real_rows = batch.real_rows(),
                                  .dropout = pass.options.dropout_at(index_ + 1, kProbabilitiesSite, attention.dropout),
                                  .log_sum_exp = saved_.log_sum_exp.view(0, attention.heads, batch.rows()),
                                  .output = context,
                                  .qkv_bias_grad = qkv_.bias.grad,
                                  .reach = attention.reach,
                                  .rotation = rotation_});
  return context;
}

// The feed-forward network's first half: widen, and activate or gate.
EncoderLayer::Branch EncoderLayer::append_widening(const Pass& pass, const Variable& input) const {
  const int64_t rows = input.value.rows;
  Linear widen{.input = input,
               .weight = intermediate_.weight,
               .bias = intermediate_.bias,
               .input_grad = input_grad_mode(!spec_.is_pre_norm())};
  if (!spec_.is_gated) {
    widen.output = with_gradient(saved_.activated, gradients_.wide, rows);
    widen.activation = spec_.activation;
    widen.pre_activation = saved_.widened.first_rows(rows);
    widen.reader_has_tail = true;
    pass.ops.emplace_back(widen);
    return {widen.output, widen.tail()};
  }
  widen.output = with_gradient(saved_.widened, gradients_.wide, rows);
  const Variable gated = with_gradient(saved_.activated, gradients_.gated, rows);
  pass.ops.emplace_back(widen);
  pass.ops.emplace_back(Gate{widen.output, spec_.activation, gated});
  const Dropout dropout = pass.options.dropout_at(index_ + 1, kGateSite, spec_.layers[index_].gate_dropout);
  if (dropout.active()) pass.ops.emplace_back(Drop{gated, pass.row_keys, dropout, gated});
  return {gated};
}

// The norm's op adds the dense layer's bias, which saves a sweep over memory.
Variable EncoderLayer::append_join(const Pass& pass, const Join& join, const Branch& branch, Variable& stream) const {
  const int64_t rows = branch.values.value.rows;
  const Dropout dropout = pass.options.dropout_at(index_ + 1, join.dropout_site, join.dropout);
  const LayerNorm norm = first_rows(join.norm, rows);
  // Without dropout, the branch has the stream's gradient, and needs no copy of it.
  const bool has_stream_grad = spec_.is_pre_norm() && !dropout.active();
  const Variable added = with_gradient(norm.normalized, has_stream_grad ? stream.grad : gradients_.branch, rows);
  const Variable output = with_gradient(join.output, output_.grad, rows);
  pass.ops.emplace_back(
      Linear{.input = branch.values, .weight = join.dense.weight, .output = added, .input_tail = branch.tail});
  switch (spec_.norm_placement) {
    case NormPlacement::after_residual:
      pass.ops.emplace_back(AddNorm{.input = added,
                                    .input_bias = join.dense.bias,
                                    .dropout = dropout,
                                    .row_keys = pass.row_keys,
                                    .residual = stream,
                                    .norm = norm,
                                    .output = output});
      stream = output;
      break;
    case NormPlacement::before_branch:
      pass.ops.emplace_back(ResidualNorm{.input = added,
                                         .input_bias = join.dense.bias,
                                         .dropout = dropout,
                                         .row_keys = pass.row_keys,
                                         .residual = stream.value,
                                         .stream = {added.value, stream.grad},
                                         .stream_grad = join.stream_grad,
                                         .gain = norm.gain,
                                         .bias = norm.bias,
                                         .epsilon = norm.epsilon,
                                         .statistics = norm.inverse_std,
                                         .output = output});
      stream.value = added.value;
      break;
  }
  return output;
}

}  // namespace bert
