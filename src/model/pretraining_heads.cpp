#include "model/pretraining_heads.h"

namespace bert {

PretrainingHeads::Transform::Transform(Arena& arena, DType dtype, const Dense& dense, Activation activation,
                                       int64_t rows)
    : op{.weight = dense.weight,
         .bias = dense.bias,
         .output = arena.take_variable(dtype, rows, dense.weight.master.rows),
         .activation = activation,
         .pre_activation = arena.take(dtype, rows, dense.weight.master.rows)} {}

Linear PretrainingHeads::Transform::on(const Variable& input) const {
  Linear sized = op;
  sized.input = input;
  sized.output = op.output.first_rows(input.value.rows);
  sized.pre_activation = op.pre_activation.first_rows(input.value.rows);
  return sized;
}

PretrainingHeads::PretrainingHeads(Arena& arena, const ParameterStore& parameters, const DeviceBatch& room)
    : token_transform_(arena, parameters.flat().working.dtype, parameters.dense("cls.predictions.transform.dense"),
                       parameters.config().hidden_act, room.masked_rows()),
      decoder_{parameters.padded_word_table(), parameters.get("cls.predictions.bias")},
      pooler_(arena, parameters.flat().working.dtype, parameters.dense("bert.pooler.dense"), Activation::tanh,
              room.sentence_rows),
      sentence_classifier_(parameters.dense("cls.seq_relationship")) {
  const DType dtype = parameters.flat().working.dtype;
  const ModelConfig& config = parameters.config();
  token_norm_ = parameters.layer_norm("cls.predictions.transform.LayerNorm", token_transform_.op.output.value,
                                      arena.take(DType::f32, room.masked_rows(), 1));
  token_features_ = arena.take_variable(dtype, room.masked_rows(), config.hidden_size);
  token_logits_ = arena.take(dtype, room.masked_rows(), round_up(config.vocab_size, Classify::kLogitAlignment));
  sentence_logits_ = arena.take(dtype, room.sentence_rows, Classify::kLogitAlignment);
  totals_ = arena.take(DType::f64, 2, 2);
}

void PretrainingHeads::append_ops(std::vector<Op>& ops, const Variable& kept, const DeviceBatch& batch,
                                  const PassOptions& pass) const {
  const int64_t sentences = batch.sentence_rows;
  const int64_t masked = batch.masked_rows();

  const Linear transform = token_transform_.on(kept.row_range(sentences, masked));
  const Variable features = token_features_.first_rows(masked);
  ops.emplace_back(transform);
  ops.emplace_back(AddNorm{.input = transform.output, .norm = first_rows(token_norm_, masked), .output = features});
  ops.emplace_back(Classify{.input = features,
                            .weight = decoder_.weight,
                            .bias = decoder_.bias,
                            .labels = batch.labels.row_range(sentences, masked),
                            .gradient_scale = pass.token_scale,
                            .logits = token_logits_.first_rows(masked),
                            .totals = totals_.row_range(0, 1)});
  if (sentences == 0) return;

  const Linear pool = pooler_.on(kept.first_rows(sentences));
  ops.emplace_back(pool);
  ops.emplace_back(Classify{.input = pool.output,
                            .weight = sentence_classifier_.weight,
                            .bias = sentence_classifier_.bias,
                            .labels = batch.labels.first_rows(sentences),
                            .gradient_scale = pass.sentence_scale,
                            .logits = sentence_logits_.first_rows(sentences),
                            .totals = totals_.row_range(1, 1)});
}

}  // namespace bert
