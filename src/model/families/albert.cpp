// ALBERT (Lan et al., 2019): BERT with narrow embedding tables, one set of weights that every layer shares, and
// sentence-order prediction in place of next-sentence prediction.

#include "model/family_parts.h"

namespace bert {

namespace {

KeyTable<ModelConfig> albert_keys() {
  using namespace key_type;
  KeyTable<ModelConfig> keys = usual_keys();
  keys.insert(keys.end(),
              {family_key("embedding_size", integer(1, kMaxModelWidth), KeyRole::shape, "The width of the tables."),
               {"classifier_dropout", &ModelConfig::classifier_dropout, number(kBelowOne), KeyRole::local,
                "Another name for classifier_dropout_prob."},
               {"classifier_dropout_prob", &ModelConfig::classifier_dropout, number(kBelowOne), KeyRole::recipe,
                "Dropout before a classifier."}});
  return keys;
}

// Hugging Face's AlbertConfig describes the xxlarge model.
void set_albert_defaults(ModelConfig& config) {
  config.vocab_size = 30000;
  config.hidden_size = 4096;
  config.num_attention_heads = 64;
  config.intermediate_size = 16384;
  config.hidden_act = Activation::gelu_tanh;
  config.hidden_dropout_prob = 0;
  config.attention_probs_dropout_prob = 0;
  config.classifier_dropout = 0.1;
  config.family_values["embedding_size"] = 128;
}

int64_t embedding_size(const ModelConfig& config) { return config.family_values.at("embedding_size"); }

void check_albert(const ModelConfig& config, const Section& blamed) {
  if (embedding_size(config) > std::max<int64_t>(config.hidden_size, 4096)) {
    blamed.refuse("embedding_size", "is over 4096 and over hidden_size. Lower it; ALBERT uses 128");
  }
}

ModelSpec make_albert_spec(const ModelConfig& config) {
  ModelSpec spec = usual_spec(config);
  name_embeddings(spec, "albert.");
  spec.embeddings.width = embedding_size(config);
  spec.embeddings.projection = "albert.encoder.embedding_hidden_mapping_in";
  const LayerNames shared_names =
      with_prefix("albert.encoder.albert_layer_groups.0.albert_layers.0.", {.query = "attention.query",
                                                                            .key = "attention.key",
                                                                            .value = "attention.value",
                                                                            .attention_output = "attention.dense",
                                                                            .attention_norm = "attention.LayerNorm",
                                                                            .intermediate = "ffn",
                                                                            .output = "ffn_output",
                                                                            .output_norm = "full_layer_layer_norm"});
  for (LayerSpec& layer : spec.layers) {
    layer.names = shared_names;
    layer.feed_forward_dropout = 0;  // Hugging Face's AlbertLayer has none there
  }
  spec.heads = {.pooler = {"albert.pooler"},
                .sentence_task = SentenceTask::sop,
                .sentence_task_classifier = {"sop_classifier.classifier", *config.classifier_dropout},
                .label_classifier = {"classifier", *config.classifier_dropout},
                .span_classifier = {"qa_outputs"},
                .tag_classifier = {"classifier", *config.classifier_dropout},
                .token_transform = "predictions.dense",
                .token_norm = "predictions.LayerNorm",
                .token_bias = "predictions.bias",
                .tied_decoder = "predictions.decoder",
                .pretraining_prefix = "predictions."};
  return spec;
}

}  // namespace

const Family& albert_family() {
  static const Family family{.model_type = "albert",
                             .class_prefix = "Albert",
                             .keys = albert_keys(),
                             .make_spec = make_albert_spec,
                             .set_defaults = set_albert_defaults,
                             .check = check_albert,
                             .sequence_end_keys = {{"bos_token_id", "eos_token_id"}}};
  return family;
}

}  // namespace bert
