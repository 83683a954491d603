// The layers that give each sequence a class or a number: its first token or its mean, the pooler (a dense layer and
// its activation) or the family's Transform, dropout, and a classifier. The sentence task of pretraining uses them, and
// so do classification, regression and the multi-label head.
#pragma once

#include <optional>

#include "model/head.h"
#include "model/heads/head_dropout.h"
#include "model/heads/softmax_loss.h"
#include "model/heads/transform.h"

namespace bert {

class SentenceLayers final : public HeadLayers {
 public:
  // A classifier with one output does regression.
  static void declare_parameters(const ModelSpec& spec, const ClassifierSpec& classifier, int64_t outputs,
                                 ModelPart part, ParameterTable& table);

  SentenceLayers(Arena& arena, const ParameterStore& parameters, const ClassifierSpec& classifier, int64_t rows);

  void append_ops(std::vector<Op>& ops, const Variable& kept, const DeviceBatch& batch, const ForwardOptions& options,
                  float gradient_scale, const Tensor& sum) const override;

  // Returns the classifier's scores, for a head that has a loss of its own.
  Variable append_scores(std::vector<Op>& ops, const Variable& kept, const DeviceBatch& batch,
                         const ForwardOptions& options) const;

 private:
  Variable append_features(std::vector<Op>& ops, const Variable& kept, const DeviceBatch& batch,
                           const ForwardOptions& options) const;

  std::optional<Variable> means_;  // [sentence rows, H]
  HeadDropout before_pooler_;
  std::optional<Projection> pooler_;  // there is one of these two
  std::optional<Transform> transform_;
  HeadDropout before_scores_;
  Projection scorer_;
  SoftmaxLoss loss_;  // the scorer again, for when only its cross-entropy is wanted
};

}  // namespace bert
