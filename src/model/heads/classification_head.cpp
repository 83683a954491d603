// The head for classification and regression: a class or a number for each sequence.

#include "model/heads/heads.h"
#include "model/heads/sentence_layers.h"

namespace bert {

namespace {

class ClassificationHead final : public Head {
 public:
  explicit ClassificationHead(std::vector<std::string> labels) : labels_(std::move(labels)) {}

  void declare_parameters(const ModelSpec& spec, ParameterTable& table) const override {
    SentenceLayers::declare_parameters(spec, spec.heads.label_classifier, std::ssize(labels_), ModelPart::task_head,
                                       table);
  }

  std::vector<LossSpec> losses() const override { return {{"label", HeadRows::sentence, LossDenominator::sequences}}; }

  std::vector<std::unique_ptr<HeadLayers>> make_layers(Arena& arena, const HeadRoom& room) const override {
    std::vector<std::unique_ptr<HeadLayers>> layers;
    layers.push_back(std::make_unique<SentenceLayers>(
        arena, room.parameters, room.parameters.spec().heads.label_classifier, room.buffers.sentence_rows));
    return layers;
  }

  bool reads_all_rows(const ModelSpec& spec) const override { return spec.heads.pooling == Pooling::mean; }
  int64_t scores_per_row(const ModelSpec& /*spec*/) const override { return std::ssize(labels_); }
  std::string class_suffix(const ModelSpec& /*spec*/) const override { return kClassificationSuffix; }
  std::vector<std::string> labels() const override { return labels_; }
  std::string problem_type() const override {
    return is_regression(labels_) ? "regression" : "single_label_classification";
  }

 private:
  std::vector<std::string> labels_;
};

}  // namespace

std::shared_ptr<const Head> classification_head(std::vector<std::string> labels) {
  return std::make_shared<ClassificationHead>(std::move(labels));
}

}  // namespace bert
