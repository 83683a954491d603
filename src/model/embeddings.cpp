#include "model/embeddings.h"

namespace bert {

Embeddings::Embeddings(Arena& arena, const ParameterStore& parameters, const Tensor& stream_grad)
    : dropout_probability_(parameters.config().hidden_dropout_prob) {
  const ModelConfig& config = parameters.config();
  const TensorNames& names = parameters.names();
  const auto take = [&](int64_t width) { return arena.take(stream_grad.dtype, stream_grad.rows, width); };
  const int64_t width = config.embedding_width();
  const Tensor normalized = take(width);
  op_.padding_token = narrow<int32_t>(config.pad_token_id);
  op_.word_table = parameters.get(names.word_table);
  op_.position_table = parameters.get(names.position_table);
  op_.type_table = parameters.get(names.type_table);
  op_.norm = parameters.layer_norm(names.embedding_norm, normalized, arena.take(DType::f32, stream_grad.rows, 1));
  op_.output = {take(width), config.is_albert() ? take(width) : stream_grad};
  if (!config.is_albert()) return;
  const Dense dense = parameters.dense(names.embedding_projection);
  projection_ = {.weight = dense.weight, .bias = dense.bias, .output = {take(config.hidden_size), stream_grad}};
}

void Embeddings::append_ops(std::vector<Op>& ops, const DeviceBatch& batch, const ForwardOptions& pass) const {
  Embed op = op_;
  op.tokens = batch.tokens;
  op.positions = batch.positions;
  op.types = batch.types;
  op.offsets = batch.offsets;
  op.rows_by_token = batch.rows_by_token;
  op.row_keys = batch.row_keys;
  op.max_length = batch.max_length;
  op.norm = first_rows(op.norm, batch.rows());
  op.dropout = pass.dropout_at(0, 0, dropout_probability_);
  op.output = op.output.first_rows(batch.rows());
  ops.emplace_back(op);
  if (!projection_) return;
  Linear projection = *projection_;
  projection.input = op.output;
  projection.output = projection.output.first_rows(batch.rows());
  ops.emplace_back(projection);
}

}  // namespace bert
