// RoBERTa (Liu et al., 2019): BERT's layers with no sentence task, and with positions that are counted on from the
// padding token's id.

#include "model/family_parts.h"

namespace bert {

namespace {

KeyTable<ModelConfig> roberta_keys() {
  KeyTable<ModelConfig> keys = usual_keys();
  std::ranges::find(keys, "pad_token_id", &KeyInfo::name)->role = KeyRole::shape;  // it places the positions' rows
  keys.push_back(classifier_dropout_key());
  return keys;
}

void set_roberta_defaults(ModelConfig& config) {
  config.vocab_size = 50265;
  config.pad_token_id = 1;
}

void set_published_roberta(ModelConfig& config) {
  config.type_vocab_size = 1;
  config.layer_norm_eps = 1e-5;
}

void check_roberta(const ModelConfig& config, const Section& blamed) {
  if (config.pad_token_id < 0) {
    blamed.refuse("pad_token_id",
                  fmt::format("is not set, and {} counts its positions from the padding token's id. Use a tokenizer "
                              "that has one, or set it to an id that no text has",
                              config.family->model_type));
  }
  if (config.max_position_embeddings <= config.pad_token_id + 1) {
    blamed.refuse("max_position_embeddings",
                  fmt::format("is {}, and the first token takes row {}, which is pad_token_id + 1. Raise it",
                              config.max_position_embeddings, config.pad_token_id + 1));
  }
}

ModelSpec make_roberta_spec(const ModelConfig& config) {
  ModelSpec spec = usual_spec(config);
  name_embeddings(spec, "roberta.");
  name_layers(spec);
  spec.embeddings.first_position_row = config.pad_token_id + 1;
  spec.embeddings.positions_skip_padding = true;
  const double dropout = config.classifier_dropout.value_or(config.hidden_dropout_prob);
  spec.heads = {.pooler = {.name = "classifier.dense", .dropout = dropout},
                .label_classifier = {"classifier.out_proj", dropout},
                .span_classifier = {"qa_outputs"},
                .tag_classifier = {"classifier", dropout},
                .token_transform = "lm_head.dense",
                .token_norm = "lm_head.layer_norm",
                .token_bias = "lm_head.bias",
                .tied_decoder = "lm_head.decoder",
                .pretraining_prefix = "lm_head."};
  return spec;
}

}  // namespace

const Family& roberta_family() {
  static const Family family{.model_type = "roberta",
                             .class_prefix = "Roberta",
                             .keys = roberta_keys(),
                             .make_spec = make_roberta_spec,
                             .set_defaults = set_roberta_defaults,
                             .set_published_values = set_published_roberta,
                             .check = check_roberta,
                             .sequence_end_keys = {{"bos_token_id", "eos_token_id"}}};
  return family;
}

}  // namespace bert
