// The head for tagging. Its samples list each word's first piece as masked, with the word's tag in place of the true
// id, so the last layer computes no other row.

#include "model/heads/heads.h"
#include "model/heads/softmax_loss.h"
#include "model/heads/token_layers.h"

namespace bert {

namespace {

class TagLayers final : public HeadLayers {
 public:
  TagLayers(Arena& arena, const ParameterStore& parameters, const ClassifierSpec& classifier, int64_t rows)
      : layers_(arena, parameters, classifier, rows), loss_(arena, parameters, classifier.name, rows) {}

  void append_ops(std::vector<Op>& ops, const Variable& kept, const DeviceBatch& batch, const ForwardOptions& options,
                  float gradient_scale, const Tensor& sum) const override {
    const Variable features = layers_.append_features(ops, kept, batch, options);
    if (options.predicts) {
      layers_.scorer().append(ops, features);
    } else {
      ops.emplace_back(loss_.op(features, batch.labels, gradient_scale, sum));
    }
  }

 private:
  TokenLayers layers_;
  SoftmaxLoss loss_;
};

class TaggingHead final : public Head {
 public:
  explicit TaggingHead(std::vector<std::string> tags) : tags_(std::move(tags)) {}

  void declare_parameters(const ModelSpec& spec, ParameterTable& table) const override {
    TokenLayers::declare_parameters(spec, spec.heads.tag_classifier, std::ssize(tags_), table);
  }

  std::vector<LossSpec> losses() const override { return {{"tag", HeadRows::masked, LossDenominator::masked_tokens}}; }

  std::vector<std::unique_ptr<HeadLayers>> make_layers(Arena& arena, const HeadRoom& room) const override {
    std::vector<std::unique_ptr<HeadLayers>> layers;
    layers.push_back(std::make_unique<TagLayers>(arena, room.parameters, room.parameters.spec().heads.tag_classifier,
                                                 room.buffers.kept()));
    return layers;
  }

  int64_t scores_per_row(const ModelSpec& /*spec*/) const override { return std::ssize(tags_); }
  std::string class_suffix(const ModelSpec& /*spec*/) const override { return kTaggingSuffix; }
  std::vector<std::string> labels() const override { return tags_; }

 private:
  std::vector<std::string> tags_;
};

}  // namespace

std::shared_ptr<const Head> tagging_head(std::vector<std::string> tags) {
  return std::make_shared<TaggingHead>(std::move(tags));
}

}  // namespace bert
