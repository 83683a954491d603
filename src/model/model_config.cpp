#include "model/model_config.h"

#include <array>

#include "core/errors.h"
#include "core/json.h"

namespace bert {
namespace {

struct SizeKey {
  const char* name;
  int64_t ModelConfig::*field;
  int64_t limit;
};

constexpr std::array kSizes = {
    SizeKey{"vocab_size", &ModelConfig::vocab_size, 1 << 26},
    SizeKey{"hidden_size", &ModelConfig::hidden_size, 1 << 17},
    SizeKey{"num_hidden_layers", &ModelConfig::num_hidden_layers, 4096},
    SizeKey{"num_attention_heads", &ModelConfig::num_attention_heads, 1 << 17},
    SizeKey{"intermediate_size", &ModelConfig::intermediate_size, 1 << 20},
    SizeKey{"max_position_embeddings", &ModelConfig::max_position_embeddings, 1 << 20},
    SizeKey{"type_vocab_size", &ModelConfig::type_vocab_size, 256},
};

struct RealKey {
  const char* name;
  double ModelConfig::*field;
  Interval allowed;
};

constexpr std::array kReals = {
    RealKey{"hidden_dropout_prob", &ModelConfig::hidden_dropout_prob, kBelowOne},
    RealKey{"attention_probs_dropout_prob", &ModelConfig::attention_probs_dropout_prob, kBelowOne},
    RealKey{"initializer_range", &ModelConfig::initializer_range, kNonNegative},
    RealKey{"layer_norm_eps", &ModelConfig::layer_norm_eps, kPositive},
};

void refuse_other_architectures(const Section& section) {
  section.choice_index("model_type", {"bert"});
  section.choice_index("position_embedding_type", {"absolute"});
  for (const char* key : {"is_decoder", "add_cross_attention"}) {
    if (section.flag(key).value_or(false)) section.refuse(key, "is true, and only encoders are trained here");
  }
  if (!section.flag("tie_word_embeddings").value_or(true)) {
    section.refuse("tie_word_embeddings", "is false, and the MLM head here is always tied. Set it to true");
  }
}

}  // namespace

const std::vector<std::string>& ModelConfig::keys() {
  static const std::vector<std::string> all = [] {
    std::vector<std::string> names = {
        "model_type",          "hidden_act",          "pad_token_id",        "position_embedding_type",
        "is_decoder",          "add_cross_attention", "tie_word_embeddings", "architectures",
        "classifier_dropout",  "use_cache",           "torch_dtype",         "dtype",
        "transformers_version"};
    for (const SizeKey& key : kSizes) names.emplace_back(key.name);
    for (const RealKey& key : kReals) names.emplace_back(key.name);
    return names;
  }();
  return all;
}

ModelConfig ModelConfig::from_file(const Path& config_json) {
  const Setting settings = read_json_settings(config_json);
  const Section section(settings, "");
  ModelConfig config;
  config.read(section);
  config.check(section);
  if (settings.find("pad_token_id") != nullptr && section.find("pad_token_id") == nullptr) config.pad_token_id = -1;
  return config;
}

void ModelConfig::read(const Section& section) {
  refuse_other_architectures(section);
  for (const SizeKey& key : kSizes) {
    this->*key.field = section.integer(key.name, 1, key.limit).value_or(this->*key.field);
  }
  for (const RealKey& key : kReals) this->*key.field = section.number(key.name, key.allowed).value_or(this->*key.field);
  pad_token_id = section.integer("pad_token_id", 0, kSizes[0].limit).value_or(pad_token_id);
  hidden_act = section
                   .choice<Activation>("hidden_act", {{"gelu", Activation::gelu_erf},
                                                      {"gelu_new", Activation::gelu_tanh},
                                                      {"gelu_python", Activation::gelu_erf},
                                                      {"gelu_pytorch_tanh", Activation::gelu_tanh},
                                                      {"gelu_fast", Activation::gelu_tanh}})
                   .value_or(hidden_act);
}

void ModelConfig::check(const Section& section) const {
  if (hidden_size % num_attention_heads != 0) {
    section.refuse("num_attention_heads",
                   fmt::format("is {}, which does not divide hidden_size {}. Change one of them; BERT has one head for "
                               "every 64 channels",
                               num_attention_heads, hidden_size));
  }
  if (pad_token_id >= vocab_size) {
    section.refuse("pad_token_id", fmt::format("is {}. Use an id below vocab_size {}", pad_token_id, vocab_size));
  }
}

void ModelConfig::require_shape_of(const Path& folder) const {
  const ModelConfig stored = from_file(folder / "config.json");
  for (const SizeKey& key : kSizes) {
    if (this->*key.field == stored.*key.field) continue;
    if (key.field == &ModelConfig::vocab_size && is_padded_vocabulary(stored.vocab_size, vocab_size)) continue;
    reject("model.{} is {} in this run, but the weights in {} have {}. Use their value, or start from other weights",
           key.name, this->*key.field, folder.string(), stored.*key.field);
  }
}

std::string ModelConfig::to_json() const {
  Json json = {{"architectures", Json::array({"BertForPreTraining"})}, {"model_type", "bert"}};
  for (const SizeKey& key : kSizes) json[key.name] = this->*key.field;
  for (const RealKey& key : kReals) json[key.name] = this->*key.field;
  json["hidden_act"] = hidden_act == Activation::gelu_tanh ? "gelu_new" : "gelu";
  json["pad_token_id"] = pad_token_id < 0 ? Json() : Json(pad_token_id);
  json["tie_word_embeddings"] = true;
  return json_document(json);
}

}  // namespace bert
