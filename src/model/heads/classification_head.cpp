// The heads that judge a whole sequence: with a class, a number, or any number of labels.

#include <algorithm>
#include <limits>

#include "model/heads/heads.h"
#include "model/heads/sentence_layers.h"

namespace bert {

namespace {

class ClassificationHead : public Head {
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

class MultiLabelLayers final : public HeadLayers {
 public:
  // `label_sets` must outlive it.
  MultiLabelLayers(Arena& arena, const ParameterStore& parameters, int64_t rows, int64_t labels,
                   const LabelSets& label_sets)
      : layers_(arena, parameters, parameters.spec().heads.label_classifier, rows),
        label_sets_(label_sets),
        targets_(arena.take(DType::f32, rows, labels)) {}

  void upload_targets(Backend& backend, const PackedBatch& batch) const override {
    std::vector<float> targets(batch.sentence_rows * targets_.cols);
    for (int64_t row = 0; row < batch.sentence_rows; ++row) {
      const std::span own(targets.data() + row * targets_.cols, targets_.cols);
      if (batch.labels[row] == PackedBatch::kFiller) {
        std::ranges::fill(own, std::numeric_limits<float>::quiet_NaN());
      } else {
        for (const int32_t label : label_sets_.at(batch.labels[row])) own[label] = 1;
      }
    }
    backend.upload(targets_.first_rows(batch.sentence_rows), targets.data());
  }

  void append_ops(std::vector<Op>& ops, const Variable& kept, const DeviceBatch& batch, const ForwardOptions& options,
                  float gradient_scale, const Tensor& sum) const override {
    const Variable scores = layers_.append_scores(ops, kept, batch, options);
    if (options.predicts) return;
    ops.emplace_back(SigmoidLoss{scores, targets_.first_rows(batch.sentence_rows), gradient_scale, sum});
  }

 private:
  SentenceLayers layers_;
  const LabelSets& label_sets_;
  Tensor targets_;  // [sentence rows, labels]
};

// It has a classifier's tensors and class, and another loss.
class MultiLabelHead final : public ClassificationHead {
 public:
  MultiLabelHead(std::vector<std::string> labels, LabelSets label_sets)
      : ClassificationHead(std::move(labels)), label_sets_(std::move(label_sets)) {}

  std::vector<std::unique_ptr<HeadLayers>> make_layers(Arena& arena, const HeadRoom& room) const override {
    std::vector<std::unique_ptr<HeadLayers>> layers;
    layers.push_back(std::make_unique<MultiLabelLayers>(arena, room.parameters, room.buffers.sentence_rows,
                                                        scores_per_row(room.parameters.spec()), label_sets_));
    return layers;
  }

  std::string problem_type() const override { return kMultiLabelProblem; }

 private:
  LabelSets label_sets_;
};

}  // namespace

std::shared_ptr<const Head> classification_head(std::vector<std::string> labels) {
  return std::make_shared<ClassificationHead>(std::move(labels));
}

std::shared_ptr<const Head> multi_label_head(std::vector<std::string> labels, LabelSets label_sets) {
  return std::make_shared<MultiLabelHead>(std::move(labels), std::move(label_sets));
}

}  // namespace bert
