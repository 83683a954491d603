#include "model/embeddings.h"

namespace bert {

Embeddings::Embeddings(Arena& arena, const ParameterStore& parameters, const Tensor& stream_grad)
    : dropout_probability_(parameters.spec().embeddings.dropout) {
  const EmbeddingSpec& spec = parameters.spec().embeddings;
  const bool is_projected = !spec.projection.empty();
  const auto take = [&](int64_t width) { return arena.take(stream_grad.dtype, stream_grad.rows, width); };
  const auto from_first_position = [&](const Tensor& table) {
    return table.present() ? table.row_range(spec.first_position_row, spec.max_length()) : table;
  };
  const Parameter positions = spec.position_table.empty() ? Parameter() : parameters.get(spec.position_table);
  const Tensor normalized = take(spec.width);

  op_.padding_token = narrow<int32_t>(spec.padding_token);
  op_.word_table = parameters.get(spec.word_table);
  op_.position_table = {from_first_position(positions.master), from_first_position(positions.working),
                        from_first_position(positions.grad)};
  if (spec.type_rows > 0) op_.type_table = parameters.get(spec.type_table);
  op_.norm = parameters.layer_norm(spec.norm, normalized, arena.take(DType::f32, stream_grad.rows, 1));
  op_.output = {take(spec.width), is_projected ? take(spec.width) : stream_grad};
  if (!is_projected) return;

  const Dense dense = parameters.dense(spec.projection);
  projection_ = {
      .weight = dense.weight, .bias = dense.bias, .output = {take(parameters.spec().hidden_size), stream_grad}};
}

std::vector<int32_t> positions_without(int32_t padding_token, const PackedBatch& batch) {
  std::vector<int32_t> positions = batch.positions;
  for (size_t sequence = 0; sequence + 1 < batch.offsets.size(); ++sequence) {
    int32_t counted = 0;
    for (int32_t row = batch.offsets[sequence]; row < batch.offsets[sequence + 1]; ++row) {
      positions[row] = batch.tokens[row] == padding_token ? Embed::kUncounted : counted++;
    }
  }
  return positions;
}

void Embeddings::append_ops(std::vector<Op>& ops, const DeviceBatch& batch, const ForwardOptions& options) const {
  Embed op = op_;
  op.tokens = batch.tokens;
  op.positions = batch.positions;
  op.types = batch.types;
  op.offsets = batch.offsets;
  op.rows_by_token = batch.rows_by_token;
  op.row_keys = batch.row_keys;
  op.max_length = batch.max_length;
  op.norm = first_rows(op.norm, batch.rows());
  op.dropout = options.dropout_at(0, 0, dropout_probability_);
  op.output = op.output.first_rows(batch.rows());
  ops.emplace_back(op);
  if (!projection_) return;
  Linear projection = *projection_;
  projection.input = op.output;
  projection.output = projection.output.first_rows(batch.rows());
  ops.emplace_back(projection);
}

}  // namespace bert
