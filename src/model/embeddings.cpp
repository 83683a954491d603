#include "model/embeddings.h"

namespace bert {

Embeddings::Embeddings(Arena& arena, const ParameterStore& parameters, const Tensor& stream_grad)
    : dropout_probability_(parameters.config().hidden_dropout_prob) {
  const auto take_like_stream = [&] { return arena.take(stream_grad.dtype, stream_grad.rows, stream_grad.cols); };
  const Tensor normalized = take_like_stream();
  op_.padding_token = narrow<int32_t>(parameters.config().pad_token_id);
  op_.word_table = parameters.get(ParameterTable::kWordTable);
  op_.position_table = parameters.get("bert.embeddings.position_embeddings.weight");
  op_.type_table = parameters.get("bert.embeddings.token_type_embeddings.weight");
  op_.norm =
      parameters.layer_norm("bert.embeddings.LayerNorm", normalized, arena.take(DType::f32, stream_grad.rows, 1));
  op_.output = {take_like_stream(), stream_grad};
}

void Embeddings::append_ops(std::vector<Op>& ops, const DeviceBatch& batch, const PassOptions& pass) const {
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
}

}  // namespace bert
