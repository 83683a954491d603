// BERT (Devlin et al., 2018): post-norm layers, learned positions, and next-sentence prediction beside the masked
// tokens.

#include "model/family_parts.h"

namespace bert {

namespace {

KeyTable<ModelConfig> bert_keys() {
  using namespace key_type;
  KeyTable<ModelConfig> keys = usual_keys();
  keys.insert(keys.end(), {classifier_dropout_key(),
                           {"classifier_dropout_prob", &ModelConfig::classifier_dropout, number(kBelowOne),
                            KeyRole::local, "Another name for classifier_dropout."},
                           family_key("embedding_size", integer(1, kMaxModelWidth), KeyRole::local,
                                      "The width of the tables, which only ALBERT lets differ from hidden_size.")});
  return keys;
}

// Hugging Face's default is the exact GELU.
void set_published_bert(ModelConfig& config) { config.hidden_act = Activation::gelu_tanh; }

void check_bert(const ModelConfig& config, const Section& blamed) {
  if (blamed.find("embedding_size") != nullptr && config.family_values.at("embedding_size") != config.hidden_size) {
    blamed.refuse("embedding_size",
                  "differs from hidden_size, which only ALBERT allows. Remove it, or set model_type to albert");
  }
}

ModelSpec make_bert_spec(const ModelConfig& config) {
  ModelSpec spec = usual_spec(config);
  name_embeddings(spec, "bert.");
  name_layers(spec);
  const ClassifierSpec classifier{"classifier", config.classifier_dropout.value_or(config.hidden_dropout_prob)};
  spec.heads = {.pooler = {"bert.pooler.dense"},
                .sentence_task = SentenceTask::nsp,
                .sentence_task_classifier = {.name = "cls.seq_relationship", .dropout = 0},
                .label_classifier = classifier,
                .span_classifier = {"qa_outputs"},
                .tag_classifier = classifier,
                .token_transform = "cls.predictions.transform.dense",
                .token_norm = "cls.predictions.transform.LayerNorm",
                .token_bias = "cls.predictions.bias",
                .tied_decoder = "cls.predictions.decoder",
                .pretraining_prefix = "cls."};
  return spec;
}

}  // namespace

const Family& bert_family() {
  static const Family family{.model_type = "bert",
                             .class_prefix = "Bert",
                             .keys = bert_keys(),
                             .make_spec = make_bert_spec,
                             .set_published_values = set_published_bert,
                             .check = check_bert};
  return family;
}

}  // namespace bert
