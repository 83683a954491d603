// DistilBERT (Sanh et al., 2019): BERT's layers with no token types and no sentence task, under other names.

#include "model/family_parts.h"

namespace bert {

namespace {

std::map<std::string, std::string> distilbert_spellings() {
  return {{"hidden_size", "dim"},
          {"num_hidden_layers", "n_layers"},
          {"num_attention_heads", "n_heads"},
          {"intermediate_size", "hidden_dim"},
          {"hidden_act", "activation"},
          {"hidden_dropout_prob", "dropout"},
          {"attention_probs_dropout_prob", "attention_dropout"}};
}

KeyTable<ModelConfig> distilbert_keys() {
  using namespace key_type;
  const std::map<std::string, std::string> spellings = distilbert_spellings();
  KeyTable<ModelConfig> keys = respelt_keys(spellings, {"type_vocab_size", "layer_norm_eps"});
  // Hugging Face's DistilBertConfig also reads these by their usual names.
  for (const char* usual : {"hidden_size", "num_hidden_layers", "num_attention_heads"}) {
    const auto own = std::ranges::find(keys, spellings.at(usual), &KeyInfo::name);
    own->rivals = {usual};
    const KeyInfo alias{usual, own->type, KeyRole::local, "Another name for " + own->name + ".", false, {own->name}};
    keys.insert(own, {alias, own->read, own->value});
  }
  keys.insert(keys.end(),
              {{"seq_classif_dropout", &ModelConfig::classifier_dropout, number(kBelowOne), KeyRole::recipe,
                "Dropout before a fine-tuning classifier."},
               family_key("qa_dropout", number(kBelowOne), KeyRole::recipe, "Dropout before the scores of answers."),
               family_key("sinusoidal_pos_embds", flag(), KeyRole::recipe, "Whether new positions are sinusoids."),
               ignored_key("tie_weights_")});
  return keys;
}

void set_distilbert_defaults(ModelConfig& config) {
  config.num_hidden_layers = 6;
  config.type_vocab_size = 1;  // all tokens are alike to it
  config.classifier_dropout = 0.2;
  config.family_values = {{"qa_dropout", 0.1}, {"sinusoidal_pos_embds", false}};
}

ModelSpec make_distilbert_spec(const ModelConfig& config) {
  ModelSpec spec = usual_spec(config);
  name_embeddings(spec, "distilbert.");
  spec.embeddings.type_rows = 0;
  spec.embeddings.starts_with_sinusoids = config.family_values.at("sinusoidal_pos_embds");
  const LayerNames names{.query = "attention.q_lin",
                         .key = "attention.k_lin",
                         .value = "attention.v_lin",
                         .attention_output = "attention.out_lin",
                         .attention_norm = "sa_layer_norm",
                         .intermediate = "ffn.lin1",
                         .output = "ffn.lin2",
                         .output_norm = "output_layer_norm"};
  name_layers(spec, "transformer.layer", names);
  // Hugging Face's TransformerBlock has no dropout there.
  for (LayerSpec& layer : spec.layers) layer.attention_output_dropout = 0;
  spec.heads = {.pooler = {"pre_classifier", Activation::relu},
                .label_classifier = {"classifier", *config.classifier_dropout},
                .span_classifier = {"qa_outputs", config.family_values.at("qa_dropout")},
                .tag_classifier = {"classifier", config.hidden_dropout_prob},
                .token_transform = "vocab_transform",
                .token_norm = "vocab_layer_norm",
                .token_bias = "vocab_projector.bias",
                .tied_decoder = "vocab_projector",
                .pretraining_prefix = "vocab_"};
  return spec;
}

}  // namespace

const Family& distilbert_family() {
  static const Family family{.model_type = "distilbert",
                             .class_prefix = "DistilBert",
                             .keys = distilbert_keys(),
                             .make_spec = make_distilbert_spec,
                             .set_defaults = set_distilbert_defaults,
                             .spellings = distilbert_spellings()};
  return family;
}

}  // namespace bert
