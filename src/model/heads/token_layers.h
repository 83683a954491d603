// The layers that score single tokens: the family's Transform if its tasks share one, dropout, and a classifier.
// Question answering and tagging use them, each with its own loss.
#pragma once

#include <optional>

#include "model/heads/head_dropout.h"
#include "model/heads/transform.h"

namespace bert {

class TokenLayers {
 public:
  static void declare_parameters(const ModelSpec& spec, const ClassifierSpec& classifier, int64_t outputs,
                                 ParameterTable& table) {
    if (spec.heads.tasks_share_transform) Transform::declare_parameters(spec, ModelPart::transform, table);
    table.add_dense({classifier.name}, ModelPart::task_head, outputs, spec.hidden_size);
  }

  TokenLayers(Arena& arena, const ParameterStore& parameters, const ClassifierSpec& classifier, int64_t rows)
      : dropout_(arena, parameters, HeadDropout::kBeforeScores, classifier.dropout, rows),
        scorer_(arena, parameters, classifier.name, Activation::none, rows) {
    if (parameters.spec().heads.tasks_share_transform) transform_.emplace(arena, parameters, rows);
  }

  // Returns the scorer's input, which has a row for each of the batch's kept rows.
  Variable append_features(std::vector<Op>& ops, const Variable& kept, const DeviceBatch& batch,
                           const ForwardOptions& options) const {
    Variable features = kept.first_rows(batch.kept());
    if (transform_) features = transform_->append(ops, features);
    return dropout_.append(ops, features, batch, options);
  }

  const Projection& scorer() const { return scorer_; }

 private:
  std::optional<Transform> transform_;
  HeadDropout dropout_;
  Projection scorer_;
};

}  // namespace bert
