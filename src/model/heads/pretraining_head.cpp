// The head for pretraining. It predicts the masked tokens (MLM), and a label for each pair of texts (NSP or SOP).

#include "model/heads/heads.h"
#include "model/heads/logit_slices.h"
#include "model/heads/sentence_layers.h"
#include "model/heads/transform.h"

namespace bert {

namespace {

// A dense layer, the activation and a norm, and then a score for every token from the word table. Only the masked rows
// go through it.
class MaskedTokenLayers final : public HeadLayers {
 public:
  MaskedTokenLayers(Arena& arena, const ParameterStore& parameters, const ModelSpec& spec, int64_t rows,
                    int64_t max_logit_bytes)
      : transform_(arena, parameters, rows),
        words_(parameters.get(spec.embeddings.word_table)),
        decoder_{parameters.padded_word_table(),
                 spec.biases.token_scores ? parameters.get(spec.heads.token_bias) : Parameter()},
        logits_(arena.take(
            parameters.backend().traits().dtype,
            logit_slice_rows(rows, decoder_.weight.master.rows, parameters.backend().traits(), max_logit_bytes),
            decoder_.weight.master.rows)) {}

  void append_ops(std::vector<Op>& ops, const Variable& kept, const DeviceBatch& batch, const ForwardOptions& options,
                  float gradient_scale, const Tensor& sum) const override {
    const int64_t rows = batch.masked_rows();
    const Variable features = transform_.append(ops, kept.row_range(batch.sentence_rows, rows));
    if (options.predicts) {
      if (rows > logits_.rows) fail("the scores of {} rows are wanted, and {} were planned", rows, logits_.rows);
      ops.emplace_back(Linear{features, words_, decoder_.bias, {logits_.view(0, rows, words_.master.rows)}});
      return;
    }
    for (int64_t first = 0; first < rows; first += logits_.rows) {
      const int64_t count = std::min(logits_.rows, rows - first);
      ops.emplace_back(Classify{.input = features.row_range(first, count),
                                .weight = decoder_.weight,
                                .bias = decoder_.bias,
                                .labels = batch.labels.row_range(batch.sentence_rows + first, count),
                                .gradient_scale = gradient_scale,
                                .logits = logits_.first_rows(count),
                                .totals = sum,
                                .classes = words_.master.rows,
                                .backward_at_once = !options.loss_weights.empty() && first + count < rows});
    }
  }

 private:
  Transform transform_;
  Parameter words_;  // [V, the tables' width]
  Dense decoder_;    // the same table, with V rounded up
  Tensor logits_;    // [a slice of the masked rows, V rounded up]
};

class PretrainingHead final : public Head {
 public:
  void declare_parameters(const ModelSpec& spec, ParameterTable& table) const override {
    const HeadLayout& heads = spec.heads;
    if (heads.has_sentence_task()) {
      SentenceLayers::declare_parameters(spec, heads.sentence_task_classifier, 2, ModelPart::nsp_head, table);
    }
    Transform::declare_parameters(spec, ModelPart::mlm_head, table);
    if (spec.biases.token_scores) {
      table.add({heads.token_bias}, ParameterEntry::Role::bias, ModelPart::mlm_head, 1, spec.vocab_size);
    }
  }

  // The metrics call the sentence task nsp in every family.
  std::vector<LossSpec> losses() const override {
    return {{"mlm", HeadRows::masked, LossDenominator::masked_tokens},
            {"nsp", HeadRows::sentence, LossDenominator::sequences}};
  }

  std::vector<std::unique_ptr<HeadLayers>> make_layers(Arena& arena, const HeadRoom& room) const override {
    const auto& [parameters, buffers, max_logit_bytes] = room;
    const ModelSpec& spec = parameters.spec();
    std::vector<std::unique_ptr<HeadLayers>> layers(2);
    layers[0] = std::make_unique<MaskedTokenLayers>(arena, parameters, spec, buffers.masked_rows(), max_logit_bytes);
    if (spec.heads.has_sentence_task()) {
      layers[1] = std::make_unique<SentenceLayers>(arena, parameters, spec.heads.sentence_task_classifier,
                                                   buffers.sentence_rows);
    } else if (buffers.sentence_rows > 0) {
      fail("a sentence task was planned for a model that has no head for it");
    }
    return layers;
  }

  int64_t scores_per_row(const ModelSpec& spec) const override { return spec.vocab_size; }

  double multiplies_per_masked_token(const ModelSpec& spec) const override {
    return static_cast<double>(spec.embeddings.width * (spec.hidden_size + spec.vocab_size));
  }

  std::string class_suffix(const ModelSpec& spec) const override {
    return spec.heads.has_sentence_task() ? kPretrainingSuffix : kMaskedTokenSuffix;
  }

  bool claims_tensor(const ModelSpec& spec, const std::string& name) const override {
    return name.starts_with(spec.heads.pretraining_prefix) || name == spec.heads.token_bias;
  }
};

}  // namespace

std::shared_ptr<const Head> pretraining_head() { return std::make_shared<PretrainingHead>(); }

}  // namespace bert
