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
  for (const char* key : {"num_hidden_groups", "inner_group_num"}) {
    if (section.integer(key, 1, 4096).value_or(1) != 1)
      section.refuse(key, "is not 1. Here all layers share one set of weights");
  }
  section.choice_index("position_embedding_type", {"absolute"});
  for (const char* key : {"is_decoder", "add_cross_attention"}) {
    if (section.flag(key).value_or(false)) section.refuse(key, "is true, and only encoders are trained here");
  }
  if (!section.flag("tie_word_embeddings").value_or(true)) {
    section.refuse("tie_word_embeddings", "is false, and the MLM head here is always tied. Set it to true");
  }
}

// Hugging Face's AlbertConfig describes the xxlarge model.
ModelConfig albert_defaults() {
  return {.vocab_size = 30000,
          .hidden_size = 4096,
          .num_attention_heads = 64,
          .intermediate_size = 16384,
          .hidden_act = Activation::gelu_tanh,
          .hidden_dropout_prob = 0,
          .attention_probs_dropout_prob = 0,
          .architecture = Architecture::albert};
}

const char* model_type(const ModelConfig& config) { return config.is_albert() ? "albert" : "bert"; }

// What follows "Bert" or "Albert" in a class's name, by HeadConfig::Kind.
constexpr std::array kClassSuffixes = {"ForPreTraining", "ForQuestionAnswering", "ForSequenceClassification"};

}  // namespace

HeadConfig HeadConfig::from_file(const Path& config_json) {
  const nlohmann::json json = read_json_object(config_json);
  const std::string classes = json.value("architectures", nlohmann::json()).dump();
  if (classes.find(kClassSuffixes[1]) != std::string::npos) return {Kind::spans};
  if (classes.find(kClassSuffixes[2]) == std::string::npos) return {};
  HeadConfig head{Kind::classes};
  const nlohmann::json names = json.value("id2label", nlohmann::json{{"0", "LABEL_0"}, {"1", "LABEL_1"}});
  for (size_t id = 0; id < std::max<size_t>(names.size(), 1); ++id) {
    const auto name = names.find(std::to_string(id));
    if (name == names.end()) reject("{}: id2label has no label {}. Number them from 0", config_json.string(), id);
    head.labels.push_back(name->is_string() ? name->get<std::string>() : name->dump());
  }
  return head;
}

double ModelConfig::pooled_dropout() const {
  if (is_albert()) return classifier_dropout.value_or(0.1);
  return head.kind == HeadConfig::Kind::classes ? classifier_dropout.value_or(hidden_dropout_prob) : 0;
}

const std::vector<std::string>& ModelConfig::keys() {
  static const std::vector<std::string> all = [] {
    std::vector<std::string> names = {"model_type",
                                      "hidden_act",
                                      "pad_token_id",
                                      "position_embedding_type",
                                      "is_decoder",
                                      "add_cross_attention",
                                      "tie_word_embeddings",
                                      "architectures",
                                      "classifier_dropout",
                                      "use_cache",
                                      "torch_dtype",
                                      "dtype",
                                      "transformers_version",
                                      "embedding_size",
                                      "classifier_dropout_prob",
                                      "num_hidden_groups",
                                      "inner_group_num",
                                      "bos_token_id",
                                      "eos_token_id"};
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
  const auto named =
      section.choice<Architecture>("model_type", {{"bert", Architecture::bert}, {"albert", Architecture::albert}});
  if (named && named != architecture) *this = named == Architecture::albert ? albert_defaults() : ModelConfig();
  refuse_other_architectures(section);
  embedding_size = section.integer("embedding_size", 1, kSizes[1].limit).value_or(embedding_size);
  for (const char* key : {"classifier_dropout", "classifier_dropout_prob"}) {
    if (const auto probability = section.number(key, kBelowOne)) classifier_dropout = probability;
  }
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
  if (section.find("embedding_size") != nullptr && embedding_size != embedding_width()) {
    section.refuse("embedding_size",
                   "differs from hidden_size, which only ALBERT allows. Remove it, or set model_type to albert");
  }
  if (embedding_width() > hidden_size && embedding_width() > 4096) {
    section.refuse("embedding_size", "is over 4096 and over hidden_size. Lower it; ALBERT uses 128");
  }
  if (pad_token_id >= vocab_size) {
    section.refuse("pad_token_id", fmt::format("is {}. Use an id below vocab_size {}", pad_token_id, vocab_size));
  }
}

void ModelConfig::require_shape_of(const Path& folder) const {
  const ModelConfig stored = from_file(folder / "config.json");
  const auto require_same = [&](const char* key, const auto& ours, const auto& theirs) {
    if (ours == theirs) return;
    reject("model.{} is {} in this run, but the weights in {} have {}. Use their value, or start from other weights",
           key, ours, folder.string(), theirs);
  };
  require_same("model_type", std::string(model_type(*this)), std::string(model_type(stored)));
  for (const SizeKey& key : kSizes) {
    if (key.field == &ModelConfig::vocab_size && is_padded_vocabulary(stored.vocab_size, vocab_size)) continue;
    require_same(key.name, this->*key.field, stored.*key.field);
  }
  require_same("embedding_size", embedding_width(), stored.embedding_width());
}

std::string ModelConfig::class_name() const {
  return std::string(is_albert() ? "Albert" : "Bert") + kClassSuffixes.at(static_cast<size_t>(head.kind));
}

std::string ModelConfig::to_json() const {
  Json json = {{"architectures", Json::array({class_name()})}, {"model_type", model_type(*this)}};
  for (const SizeKey& key : kSizes) json[key.name] = this->*key.field;
  for (const RealKey& key : kReals) json[key.name] = this->*key.field;
  json["hidden_act"] = activation_name();
  json["pad_token_id"] = pad_token_id < 0 ? Json() : Json(pad_token_id);
  json["tie_word_embeddings"] = true;
  if (is_albert()) {
    json["embedding_size"] = embedding_size;
    json["classifier_dropout_prob"] = pooled_dropout();
  } else if (classifier_dropout) {
    json["classifier_dropout"] = *classifier_dropout;
  }
  for (size_t id = 0; id < head.labels.size(); ++id) {
    json["id2label"][std::to_string(id)] = head.labels[id];
    json["label2id"][head.labels[id]] = id;
  }
  return json_document(json);
}

}  // namespace bert
