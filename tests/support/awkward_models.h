// A small model of each family, with sizes that no vector or tile divides.
#pragma once

#include "model/family_parts.h"
#include "model/heads/heads.h"
#include "model/model_definition.h"

namespace bert::testing {

inline ModelConfig awkward_config(Activation activation = Activation::gelu_tanh) {
  return {.vocab_size = 23,
          .hidden_size = 18,
          .num_hidden_layers = 4,
          .num_attention_heads = 3,
          .intermediate_size = 29,
          .max_position_embeddings = 20,
          .hidden_act = activation,
          .hidden_dropout_prob = 0.15,
          .attention_probs_dropout_prob = 0.2};
}

inline const Family& family_named(const char* model_type) {
  Setting settings;
  settings.put_default("model_type", model_type);
  return family_named_in(Section(settings, ""), default_family());
}

inline ModelDefinition for_pretraining(const ModelConfig& config) { return {config, pretraining_head()}; }

// A family that the product has never heard of: it has no biases, its positions start at row 1, and its layers differ
// in their heads and share their weights in pairs.
inline ModelConfig awkward_stranger() {
  static const Family family{
      .model_type = "stranger", .keys = usual_keys(), .make_spec = [](const ModelConfig& config) {
        ModelSpec spec = default_family().make_spec(config);
        spec.biases = {.attention = false, .feed_forward = false, .norm = false};
        spec.embeddings.first_position_row = 1;
        spec.layers[1].names = spec.layers[0].names;
        spec.layers[3].names = spec.layers[2].names;
        spec.layers[2].attention.heads = 6;
        return spec;
      }};
  ModelConfig config = awkward_config();
  config.family = &family;
  return config;
}

inline ModelConfig awkward_albert() {
  ModelConfig config = awkward_config();
  config.family = &family_named("albert");
  config.family_values["embedding_size"] = 7;
  config.classifier_dropout = 0.3;
  return config;
}

// These two differ from BERT only at their ends, and deep stacks of such large weights magnify 16-bit rounding.
// RoBERTa's padding token is among the samples' tokens.
inline ModelConfig awkward_roberta() {
  ModelConfig config = awkward_config(Activation::gelu_erf);
  config.family = &family_named("roberta");
  config.num_hidden_layers = 2;
  config.pad_token_id = 5;
  config.max_position_embeddings = 25;
  return config;
}

inline ModelConfig awkward_distilbert() {
  ModelConfig config = awkward_config(Activation::gelu_erf);
  config.family = &family_named("distilbert");
  config.num_hidden_layers = 2;
  config.classifier_dropout = 0.3;
  config.family_values = {{"qa_dropout", 0.25}, {"sinusoidal_pos_embds", false}};
  return config;
}

// Its window is shorter than most of the samples. With `has_extras` it has every bias, the gate's dropout and mean
// pooling.
inline ModelConfig awkward_modernbert(bool has_extras = false, int64_t layers = 4) {
  ModelConfig config = awkward_config(Activation::gelu_erf);
  config.family = &family_named("modernbert");
  config.num_hidden_layers = layers;
  config.classifier_dropout = 0.3;
  config.family_values = ModelConfig::defaults_of(*config.family).family_values;
  config.family_values.update({{"local_attention", 6}, {"local_rope_theta", 20}});
  if (!has_extras) return config;
  for (const char* key : {"norm_bias", "attention_bias", "mlp_bias", "classifier_bias"})
    config.family_values[key] = true;
  config.family_values.update({{"decoder_bias", false}, {"mlp_dropout", 0.1}, {"classifier_pooling", "mean"}});
  return config;
}

}  // namespace bert::testing
