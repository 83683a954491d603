// The head for question answering. It scores every token as an answer's first and as its last. To get every token's
// row, its samples list all their positions as masked, with SpanLoss's labels in place of the true ids.

#include "model/heads/heads.h"
#include "model/heads/token_layers.h"

namespace bert {

namespace {

constexpr int64_t kSpanScores = 2;  // as the start, and as the end

class SpanLayers final : public HeadLayers {
 public:
  SpanLayers(Arena& arena, const ParameterStore& parameters, int64_t rows)
      : layers_(arena, parameters, parameters.spec().heads.span_classifier, rows) {}

  void append_ops(std::vector<Op>& ops, const Variable& kept, const DeviceBatch& batch, const ForwardOptions& options,
                  float gradient_scale, const Tensor& sum) const override {
    const Variable scores = layers_.scorer().append(ops, layers_.append_features(ops, kept, batch, options));
    if (options.predicts) return;
    ops.emplace_back(SpanLoss{scores, batch.offsets, batch.labels, gradient_scale, sum.view(0, 1, 1)});
  }

 private:
  TokenLayers layers_;
};

class SpanHead final : public Head {
 public:
  void declare_parameters(const ModelSpec& spec, ParameterTable& table) const override {
    TokenLayers::declare_parameters(spec, spec.heads.span_classifier, kSpanScores, table);
  }

  std::vector<LossSpec> losses() const override { return {{"span", HeadRows::masked, LossDenominator::sequences}}; }

  std::vector<std::unique_ptr<HeadLayers>> make_layers(Arena& arena, const HeadRoom& room) const override {
    std::vector<std::unique_ptr<HeadLayers>> layers;
    layers.push_back(std::make_unique<SpanLayers>(arena, room.parameters, room.buffers.kept()));
    return layers;
  }

  int64_t scores_per_row(const ModelSpec& /*spec*/) const override { return kSpanScores; }
  std::string class_suffix(const ModelSpec& /*spec*/) const override { return kSpanSuffix; }
};

}  // namespace

std::shared_ptr<const Head> span_head() { return std::make_shared<SpanHead>(); }

}  // namespace bert
