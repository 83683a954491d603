#include "model/heads/sentence_layers.h"

namespace bert {

void SentenceLayers::declare_parameters(const ModelSpec& spec, const ClassifierSpec& classifier, int64_t outputs,
                                        ModelPart part, ParameterTable& table) {
  if (spec.heads.tasks_share_transform) {
    Transform::declare_parameters(spec, ModelPart::transform, table);
  } else {
    table.add_dense({spec.heads.pooler.name}, ModelPart::pooler, spec.hidden_size, spec.hidden_size);
  }
  table.add_dense({classifier.name}, part, outputs, spec.hidden_size);
}

SentenceLayers::SentenceLayers(Arena& arena, const ParameterStore& parameters, const ClassifierSpec& classifier,
                               int64_t rows)
    : before_pooler_(arena, parameters, HeadDropout::kBeforePooler, parameters.spec().heads.pooler.dropout, rows),
      before_scores_(arena, parameters, HeadDropout::kBeforeScores, classifier.dropout, rows),
      classifier_(parameters.dense(classifier.name)),
      scorer_(arena, parameters, classifier.name, Activation::none, rows),
      logits_(arena.take(scorer_.output_buffer().dtype, rows,
                         round_up(scorer_.output_buffer().cols, Classify::kLogitAlignment))) {
  const ModelSpec& spec = parameters.spec();
  if (spec.heads.pooling == Pooling::mean) means_ = arena.take_variable(logits_.dtype, rows, spec.hidden_size);
  if (spec.heads.tasks_share_transform) {
    transform_.emplace(arena, parameters, rows);
  } else {
    pooler_.emplace(arena, parameters, spec.heads.pooler.name, spec.heads.pooler.activation, rows);
  }
}

Variable SentenceLayers::append_features(std::vector<Op>& ops, const Variable& kept, const DeviceBatch& batch,
                                         const ForwardOptions& options) const {
  Variable features = means_.value_or(kept).first_rows(batch.sentence_rows);
  if (means_) ops.emplace_back(MeanRows{kept.first_rows(batch.rows()), batch.offsets, features});
  features = before_pooler_.append(ops, features, batch, options);
  if (pooler_) features = pooler_->append(ops, features);
  if (transform_) features = transform_->append(ops, features);
  return before_scores_.append(ops, features, batch, options);
}

void SentenceLayers::append_ops(std::vector<Op>& ops, const Variable& kept, const DeviceBatch& batch,
                                const ForwardOptions& options, float gradient_scale, const Tensor& sum) const {
  const int64_t rows = batch.sentence_rows;
  if (rows == 0) return;
  const Variable pooled = append_features(ops, kept, batch, options);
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
