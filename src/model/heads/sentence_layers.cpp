#include "model/heads/sentence_layers.h"

namespace bert {

void SentenceLayers::declare_parameters(const ModelSpec& spec, const ClassifierSpec& classifier, int64_t outputs,
                                        ModelPart part, ParameterTable& table) {
  table.add_dense({spec.heads.pooler}, ModelPart::pooler, spec.hidden_size, spec.hidden_size);
  table.add_dense({classifier.name}, part, outputs, spec.hidden_size);
}

SentenceLayers::SentenceLayers(Arena& arena, const ParameterStore& parameters, const ClassifierSpec& classifier,
                               int64_t rows)
    : dropout_stage_(parameters.spec().layer_count() + 1),
      dropout_probability_(classifier.dropout),
      pooler_(arena, parameters.dense(parameters.spec().heads.pooler), Activation::tanh, rows),
      dropped_(arena.take_variable(pooler_.output_buffer().dtype, rows, parameters.spec().hidden_size)),
      classifier_(parameters.dense(classifier.name)),
      scorer_(arena, classifier_, Activation::none, rows),
      logits_(
          arena.take(dropped_.value.dtype, rows, round_up(scorer_.output_buffer().cols, Classify::kLogitAlignment))) {}

void SentenceLayers::append_ops(std::vector<Op>& ops, const Variable& kept, const DeviceBatch& batch,
                                const ForwardOptions& options, float gradient_scale, const Tensor& sum) const {
  const int64_t rows = batch.sentence_rows;
  if (rows == 0) return;
  Variable pooled = pooler_.append(ops, kept.first_rows(rows));
  if (const Dropout dropout = options.dropout_at(dropout_stage_, 0, dropout_probability_); dropout.active()) {
    ops.emplace_back(Drop{pooled, batch.kept_row_keys.first_rows(rows), dropout, dropped_.first_rows(rows)});
    pooled = dropped_.first_rows(rows);
  }
  if (options.predicts) {
    scorer_.append(ops, pooled);
  } else if (classifier_.weight.master.rows == 1) {
    const Variable scores = scorer_.append(ops, pooled);
    const Tensor targets{batch.labels.data, DType::f32, rows, 1};  // in regression, a label holds a float's bits
    ops.emplace_back(SquaredError{scores, targets, gradient_scale, sum.view(0, 1, 1)});
  } else {
    ops.emplace_back(Classify{.input = pooled,
                              .weight = classifier_.weight,
                              .bias = classifier_.bias,
                              .labels = batch.labels.first_rows(rows),
                              .gradient_scale = gradient_scale,
                              .logits = logits_.first_rows(rows),
                              .totals = sum});
  }
}

}  // namespace bert
