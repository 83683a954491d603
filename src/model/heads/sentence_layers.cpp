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
      scorer_(arena, parameters, classifier.name, Activation::none, rows),
      loss_(arena, parameters, classifier.name, rows) {
  const ModelSpec& spec = parameters.spec();
  if (spec.heads.pooling == Pooling::mean)
    means_ = arena.take_variable(scorer_.output_buffer().dtype, rows, spec.hidden_size);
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

Variable SentenceLayers::append_scores(std::vector<Op>& ops, const Variable& kept, const DeviceBatch& batch,
                                       const ForwardOptions& options) const {
  return scorer_.append(ops, append_features(ops, kept, batch, options));
}

void SentenceLayers::append_ops(std::vector<Op>& ops, const Variable& kept, const DeviceBatch& batch,
                                const ForwardOptions& options, float gradient_scale, const Tensor& sum) const {
  const int64_t rows = batch.sentence_rows;
  if (rows == 0) return;
  if (options.predicts) {
    append_scores(ops, kept, batch, options);
  } else if (scorer_.output_buffer().cols == 1) {
    const Tensor targets{batch.labels.data, DType::f32, rows, 1};  // in regression, a label holds a float's bits
    ops.emplace_back(
        SquaredError{append_scores(ops, kept, batch, options), targets, gradient_scale, sum.view(0, 1, 1)});
  } else {
    ops.emplace_back(loss_.op(append_features(ops, kept, batch, options), batch.labels, gradient_scale, sum));
  }
}

}  // namespace bert
