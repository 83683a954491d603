#include "model/family_parts.h"

namespace bert {

namespace {

constexpr int64_t kMaxVocabulary = 1 << 26;

KeyType<int64_t> size_up_to(int64_t limit) { return key_type::integer(1, limit); }

KeyType<int64_t> optional_token_type() {
  KeyType<int64_t> type = key_type::integer(0, kMaxVocabulary);
  type.description += ", or none";
  type.read = [read = type.read](const Section& section, std::string_view key) {
    return to_lower(section.text(key).value_or("")) == "none" ? std::optional<int64_t>(-1) : read(section, key);
  };
  type.write = [](int64_t id) { return id < 0 ? Json() : Json(id); };
  return type;
}

}  // namespace

KeyType<Activation> activation_type() {
  return key_type::choice<Activation>({{"gelu", Activation::gelu_erf},
                                       {"gelu_new", Activation::gelu_tanh},
                                       {"gelu_python", Activation::gelu_erf},
                                       {"gelu_pytorch_tanh", Activation::gelu_tanh},
                                       {"gelu_fast", Activation::gelu_tanh}});
}

KeyTable<ModelConfig> usual_keys() {
  using namespace key_type;
  using enum KeyRole;
  using Model = ModelConfig;
  using Row = Key<ModelConfig>;
  KeyTable<ModelConfig> keys = {
      {"vocab_size", &Model::vocab_size, size_up_to(kMaxVocabulary), shape,
       "Rows of the word table. A tokenizer sets it."},
      Row("hidden_size", &Model::hidden_size, size_up_to(kMaxModelWidth), shape, "The width of a layer.").required(),
      Row("num_hidden_layers", &Model::num_hidden_layers, size_up_to(4096), shape, "The number of layers.").required(),
      Row("num_attention_heads", &Model::num_attention_heads, size_up_to(kMaxModelWidth), shape,
          "It must divide hidden_size.")
          .required(),
      Row("intermediate_size", &Model::intermediate_size, size_up_to(1 << 20), shape, "The feed-forward's inner width.")
          .required(),
      {"max_position_embeddings", &Model::max_position_embeddings, size_up_to(1 << 20), shape,
       "Rows of the position table."},
      {"type_vocab_size", &Model::type_vocab_size, size_up_to(256), shape, "Rows of the token type table."},
      {"hidden_dropout_prob", &Model::hidden_dropout_prob, number(kBelowOne), recipe, "Dropout of the hidden states."},
      {"attention_probs_dropout_prob", &Model::attention_probs_dropout_prob, number(kBelowOne), recipe,
       "Dropout of attention's probabilities."},
      {"initializer_range", &Model::initializer_range, number(kNonNegative), recipe, "The deviation of new weights."},
      {"layer_norm_eps", &Model::layer_norm_eps, number(kPositive), recipe, "What LayerNorm adds to the variance."},
      {"hidden_act", &Model::hidden_act, activation_type(), recipe, "The feed-forward's activation."},
      {"pad_token_id", &Model::pad_token_id, optional_token_type(), recipe, "The padding token. A tokenizer sets it."},
      fixed_key("tie_word_embeddings", flag(), true, "The MLM head here is always tied", recipe),
      fixed_key("position_embedding_type", choice<bool>({{"absolute", true}}), true, "Positions come from a table"),
      fixed_key("is_decoder", flag(), false, "This program is for encoders"),
      fixed_key("add_cross_attention", flag(), false, "This program is for encoders"),
      fixed_key<int64_t>("num_hidden_groups", size_up_to(4096), 1, "Layers that share weights all share one set"),
      fixed_key<int64_t>("inner_group_num", size_up_to(4096), 1, "Layers that share weights all share one set"),
  };
  for (const char* name :
       {"architectures", "bos_token_id", "eos_token_id", "use_cache", "dtype", "torch_dtype", "transformers_version"}) {
    keys.push_back(ignored_key(name));
  }
  return keys;
}

KeyTable<ModelConfig> respelt_keys(const std::map<std::string, std::string>& spellings,
                                   const std::set<std::string>& lacked) {
  KeyTable<ModelConfig> keys = usual_keys();
  std::erase_if(keys, [&](const KeyInfo& key) { return lacked.contains(key.name); });
  for (KeyInfo& key : keys) {
    if (spellings.contains(key.name)) key.name = spellings.at(key.name);
  }
  return keys;
}

Key<ModelConfig> classifier_dropout_key() {
  return {"classifier_dropout", &ModelConfig::classifier_dropout, key_type::number(kBelowOne), KeyRole::recipe,
          "Dropout before a fine-tuning classifier. Without it, hidden_dropout_prob is used."};
}

Key<ModelConfig> ignored_key(const char* name) {
  return {{name, "ignored", KeyRole::local, "Hugging Face writes it."},
          [](const Section& /*section*/, std::string_view /*key*/, ModelConfig& /*config*/) {},
          [](const ModelConfig& /*config*/) { return Json(); }};
}

ModelSpec usual_spec(const ModelConfig& config) {
  const LayerSpec layer{
      .attention = {.heads = config.num_attention_heads, .dropout = config.attention_probs_dropout_prob},
      .attention_output_dropout = config.hidden_dropout_prob,
      .feed_forward_dropout = config.hidden_dropout_prob};
  return {.vocab_size = config.vocab_size,
          .hidden_size = config.hidden_size,
          .intermediate_size = config.intermediate_size,
          .activation = config.hidden_act,
          .norm_epsilon = config.layer_norm_eps,
          .initializer = {config.initializer_range},
          .embeddings = {.width = config.hidden_size,
                         .position_rows = config.max_position_embeddings,
                         .type_rows = config.type_vocab_size,
                         .padding_token = config.pad_token_id,
                         .dropout = config.hidden_dropout_prob},
          .layers = std::vector<LayerSpec>(config.num_hidden_layers, layer)};
}

void name_embeddings(ModelSpec& spec, const std::string& encoder_prefix) {
  spec.encoder_prefix = encoder_prefix;
  spec.embeddings.word_table = encoder_prefix + "embeddings.word_embeddings.weight";
  spec.embeddings.position_table = encoder_prefix + "embeddings.position_embeddings.weight";
  spec.embeddings.type_table = encoder_prefix + "embeddings.token_type_embeddings.weight";
  spec.embeddings.norm = encoder_prefix + "embeddings.LayerNorm";
}

void name_layers(ModelSpec& spec) {
  const LayerNames names{.query = "attention.self.query",
                         .key = "attention.self.key",
                         .value = "attention.self.value",
                         .attention_output = "attention.output.dense",
                         .attention_norm = "attention.output.LayerNorm",
                         .intermediate = "intermediate.dense",
                         .output = "output.dense",
                         .output_norm = "output.LayerNorm"};
  name_layers(spec, "encoder.layer", names);
}

void name_layers(ModelSpec& spec, const char* list_name, const LayerNames& names) {
  for (size_t index = 0; index < spec.layers.size(); ++index) {
    spec.layers[index].names = with_prefix(fmt::format("{}{}.{}.", spec.encoder_prefix, list_name, index), names);
  }
}

LayerNames with_prefix(const std::string& prefix, LayerNames names) {
  for (std::string* name : {&names.query, &names.key, &names.value, &names.attention_output, &names.attention_norm,
                            &names.intermediate, &names.output, &names.output_norm}) {
    if (!name->empty()) name->insert(0, prefix);
  }
  return names;
}

}  // namespace bert
