// ModernBERT (Warner et al., 2024): pre-norm layers with no biases, rotary positions and GeGLU. Every third layer
// attends to the whole sequence, and the others to a sliding window.
//
// transformers 4 and 5 spell the layers' kinds and thetas differently. Both are read. The older spelling is written,
// since version 5 reads it too, and version 4 would take its defaults in place of the newer one.

#include <cmath>

#include "model/family_parts.h"

namespace bert {

namespace {

constexpr const char* kPeriodKey = "global_attn_every_n_layers";
constexpr const char* kLayerTypesKey = "layer_types";
constexpr const char* kLocalRopeThetaKey = "local_rope_theta";
constexpr const char* kFullAttention = "full_attention";
constexpr const char* kSlidingAttention = "sliding_attention";

std::map<std::string, std::string> modernbert_spellings() {
  return {{"hidden_act", "hidden_activation"},
          {"layer_norm_eps", "norm_eps"},
          {"hidden_dropout_prob", "embedding_dropout"},
          {"attention_probs_dropout_prob", "attention_dropout"}};
}

KeyType<double> theta_type() { return key_type::number({.low = 1, .high = 1e30}); }

// Such a file keeps keys that its model did not use.
bool is_config_file(const Section& section) {
  return section.find("transformers_version") != nullptr || section.find("architectures") != nullptr;
}

// Whether the newer spelling, which is a key of `owner`, is to be used when the older one may say otherwise.
bool overrules(const Section& owner, std::string_view newer, const Section& model, const char* older, bool they_agree) {
  const Setting* given = model.find(older);
  if (given == nullptr || they_agree) return true;
  if (given->from_command_line != owner.find(newer)->from_command_line) return !given->from_command_line;
  if (is_config_file(model)) return true;
  owner.refuse(newer, fmt::format("contradicts {}. Remove one of them", older));
}

std::vector<std::string> periodic_layer_types(int64_t layers, int64_t period) {
  std::vector<std::string> types(layers, kSlidingAttention);
  for (int64_t index = 0; index < layers; index += period) types[index] = kFullAttention;
  return types;
}

// The list is kept only if no period describes it.
void read_layer_types(const Section& section, std::string_view key, ModelConfig& config) {
  Json& values = config.family_values;
  if (section.find(kPeriodKey) != nullptr) values.erase(kLayerTypesKey);
  const std::vector<std::string> types = section.texts(key);
  if (types.empty()) return;
  for (const std::string& type : types) {
    if (type == kFullAttention || type == kSlidingAttention) continue;
    section.refuse(key, fmt::format("has '{}'. Use {} or {}", printable(type), kFullAttention, kSlidingAttention));
  }
  const auto has_period = [&](int64_t period) { return types == periodic_layer_types(std::ssize(types), period); };
  if (!overrules(section, key, section, kPeriodKey, has_period(values.at(kPeriodKey)))) return;
  values[kLayerTypesKey] = types;
  if (std::ssize(types) != config.num_hidden_layers) return;  // which the check refuses
  const int64_t to_next_global = std::find(types.begin() + 1, types.end(), kFullAttention) - types.begin();
  for (const int64_t period : {values.at(kPeriodKey).get<int64_t>(), to_next_global}) {
    if (!has_period(period)) continue;
    values[kPeriodKey] = period;
    values.erase(kLayerTypesKey);
    return;
  }
}

void read_rope_parameters(const Section& section, std::string_view key, ModelConfig& config) {
  const Section by_type = section.section(key);
  by_type.allow_only({kFullAttention, kSlidingAttention});
  for (const auto& [type, older] :
       {std::pair{kFullAttention, kGlobalRopeThetaKey}, {kSlidingAttention, kLocalRopeThetaKey}}) {
    const Section rope = by_type.section(type);
    if (const std::string kind = rope.text("rope_type").value_or("default"); kind != "default") {
      rope.refuse("rope_type", fmt::format("is {}. Positions are not rescaled here, so only default can be trained",
                                           printable(kind)));
    }
    rope.allow_only({"rope_type", "rope_theta"});
    const std::optional<double> theta = theta_type().read(rope, "rope_theta");
    if (theta && overrules(rope, "rope_theta", section, older, config.family_values.at(older) == *theta)) {
      config.family_values[older] = *theta;
    }
  }
}

void refuse_rope_scaling(const Section& section, std::string_view key, ModelConfig& /*config*/) {
  if (section.find(key) == nullptr) return;
  section.refuse(key, "is set, but positions are not rescaled here. To extend the context, raise global_rope_theta");
}

// Hugging Face ignores it, and people who know BERT would not expect that.
void refuse_other_layer_norm_eps(const Section& section, std::string_view key, ModelConfig& config) {
  if (is_config_file(section) ||
      section.number(key, kPositive).value_or(config.layer_norm_eps) == config.layer_norm_eps)
    return;
  section.refuse(key, "has no effect on this family. Set norm_eps");
}

// A key that is read into other keys' values, or only checked.
Key<ModelConfig> unwritten_key(const char* name, const char* type, const char* help, Key<ModelConfig>::Reader read) {
  return {{name, type, KeyRole::local, help}, std::move(read), [](const ModelConfig& /*config*/) { return Json(); }};
}

KeyTable<ModelConfig> modernbert_keys() {
  using namespace key_type;
  using enum KeyRole;
  KeyTable<ModelConfig> keys = respelt_keys(
      modernbert_spellings(), {"type_vocab_size", "position_embedding_type", "num_hidden_groups", "inner_group_num"});
  const auto row = [&](const char* name) -> KeyInfo& { return *std::ranges::find(keys, name, &KeyInfo::name); };
  row("max_position_embeddings").role = recipe;  // it sizes no table
  row("max_position_embeddings").help = "The longest sequence that the model is stated to take.";
  row("embedding_dropout").help = "Dropout of the embeddings.";
  row("attention_dropout").help = "Dropout of attention's probabilities, and of its output.";
  Key<ModelConfig> layer_types = family_key(
      kLayerTypesKey, texts(), recipe, "full_attention or sliding_attention for each layer, in place of a period.");
  layer_types.read = read_layer_types;
  keys.insert(
      keys.end(),
      {family_key(kPeriodKey, integer(1, 4096), recipe, "Layers 0, n, 2n and so on attend to the whole sequence."),
       layer_types,
       family_key("local_attention", integer(1, 1 << 21), recipe, "The other layers see half of this to each side."),
       family_key(kGlobalRopeThetaKey, theta_type(), recipe, "The base of the rotary wavelengths in global layers."),
       family_key(kLocalRopeThetaKey, theta_type(), recipe, "The base of the rotary wavelengths in local layers."),
       unwritten_key("rope_parameters", "a rope_theta for each layer type", "Another spelling of the two thetas.",
                     read_rope_parameters),
       unwritten_key("rope_scaling", "always null", "Positions are not rescaled.", refuse_rope_scaling),
       unwritten_key("layer_norm_eps", "ignored", "Hugging Face writes it, and uses norm_eps.",
                     refuse_other_layer_norm_eps),
       family_key("attention_output_dropout", number(kBelowOne), recipe,
                  "Dropout of attention's output alone. Without it, attention_dropout is used."),
       family_key("mlp_dropout", number(kBelowOne), recipe, "Dropout of the feed-forward's inner values."),
       {"classifier_dropout", &ModelConfig::classifier_dropout, number(kBelowOne), recipe,
        "Dropout before a fine-tuning classifier."},
       family_key("classifier_activation", activation_type(), recipe, "The activation of the heads' dense layer."),
       family_key("classifier_pooling", choice<Pooling>({{"cls", Pooling::first_token}, {"mean", Pooling::mean}}),
                  recipe, "Whether a classifier reads the first token, or the mean of all."),
       family_key("initializer_cutoff_factor", number({.low = 0.1}), recipe,
                  "New weights lie within this many deviations of 0."),
       family_key("norm_bias", flag(), shape, "Whether the norms have a bias."),
       family_key("attention_bias", flag(), shape, "Whether attention's dense layers have a bias."),
       family_key("mlp_bias", flag(), shape, "Whether the feed-forward's dense layers have a bias."),
       family_key("classifier_bias", flag(), shape, "Whether the heads' dense layer has a bias."),
       family_key("decoder_bias", flag(), shape, "Whether the tokens' scores have a bias."),
       fixed_key("is_causal", flag(), false, "This program is for encoders"),
       fixed_key("causal_mask", flag(), false, "This program is for encoders")});
  for (const char* name :
       {"cls_token_id", "sep_token_id", "position_embedding_type", "deterministic_flash_attn", "sparse_prediction",
        "sparse_pred_ignore_index", "reference_compile", "repad_logits_with_grad"}) {
    keys.push_back(ignored_key(name));
  }
  return keys;
}

void set_modernbert_defaults(ModelConfig& config) {
  config.vocab_size = 50368;
  config.num_hidden_layers = 22;
  config.intermediate_size = 1152;
  config.max_position_embeddings = 8192;
  config.type_vocab_size = 1;  // all tokens are alike to it
  config.pad_token_id = 50283;
  config.hidden_dropout_prob = config.attention_probs_dropout_prob = 0;
  config.classifier_dropout = 0;
  config.layer_norm_eps = 1e-5;
  config.family_values = {{kPeriodKey, 3},
                          {"local_attention", 128},
                          {kGlobalRopeThetaKey, 160000.0},
                          {kLocalRopeThetaKey, 10000.0},
                          {"mlp_dropout", 0.0},
                          {"classifier_activation", "gelu"},
                          {"classifier_pooling", "cls"},
                          {"initializer_cutoff_factor", 2.0},
                          {"norm_bias", false},
                          {"attention_bias", false},
                          {"mlp_bias", false},
                          {"classifier_bias", false},
                          {"decoder_bias", true}};
}

void set_published_modernbert(ModelConfig& config) { config.family_values["classifier_pooling"] = "mean"; }

void read_modernbert_null(const std::string& key, ModelConfig& config) {
  if (key == kLocalRopeThetaKey) config.family_values[key] = config.family_values.at(kGlobalRopeThetaKey);
  if (key == "initializer_cutoff_factor") config.family_values[key] = 3.0;
}

void check_modernbert(const ModelConfig& config, const Section& blamed) {
  if (const int64_t head_size = config.hidden_size / config.num_attention_heads; head_size % 2 != 0) {
    blamed.refuse("num_attention_heads",
                  fmt::format("is {}, so each head has {} channels, and rotary positions turn them in pairs. Change it "
                              "or hidden_size, so that their quotient is even",
                              config.num_attention_heads, head_size));
  }
  const Json types = config.family_values.value(kLayerTypesKey, Json());
  if (!types.is_null() && std::ssize(types) != config.num_hidden_layers) {
    blamed.refuse(kLayerTypesKey,
                  fmt::format("names {}, and num_hidden_layers is {}. Name each layer, or set {}",
                              counted(std::ssize(types), "layer"), config.num_hidden_layers, kPeriodKey));
  }
}

void describe_modernbert_layers(const ModelConfig& config, ModelSpec& spec) {
  const Json& values = config.family_values;
  const Json types =
      values.value(kLayerTypesKey, Json(periodic_layer_types(spec.layer_count(), values.at(kPeriodKey))));
  name_layers(spec, "layers",
              {.query = "attn.Wqkv",
               .attention_output = "attn.Wo",
               .attention_norm = "mlp_norm",
               .intermediate = "mlp.Wi",
               .output = "mlp.Wo"});
  for (size_t index = 0; index < spec.layers.size(); ++index) {
    LayerSpec& layer = spec.layers[index];
    const bool is_global = index >= types.size() || types[index] == kFullAttention;
    if (!is_global) layer.attention.reach = values.at("local_attention").get<int32_t>() / 2;
    layer.attention.rotary_theta = values.at(is_global ? kGlobalRopeThetaKey : kLocalRopeThetaKey);
    layer.attention_output_dropout = values.value("attention_output_dropout", config.attention_probs_dropout_prob);
    layer.feed_forward_dropout = 0;
    layer.gate_dropout = values.at("mlp_dropout");
    layer.names.output_norm = fmt::format("model.layers.{}.attn_norm", index + 1);
  }
  spec.layers.back().names.output_norm = "model.final_norm";
}

// What is added to the residual stream starts smaller, the more layers add to it.
void describe_modernbert_initializer(const ModelConfig& config, ModelSpec& spec) {
  InitializerSpec& initializer = spec.initializer;
  initializer.cutoff = config.family_values.at("initializer_cutoff_factor");
  const double of_outputs = initializer.deviation / std::sqrt(2 * spec.layer_count());
  for (const LayerSpec& layer : spec.layers) {
    initializer.exceptions[layer.names.attention_output + ".weight"] = of_outputs;
    initializer.exceptions[layer.names.output + ".weight"] = of_outputs;
  }
  initializer.exceptions["head.dense.weight"] = of_outputs;
  initializer.exceptions["classifier.weight"] = 1 / std::sqrt(spec.hidden_size);
}

ModelSpec make_modernbert_spec(const ModelConfig& config) {
  const Json& values = config.family_values;
  ModelSpec spec = usual_spec(config);
  spec.is_gated = true;
  spec.norm_placement = NormPlacement::before_branch;
  spec.biases = {.attention = values.at("attention_bias"),
                 .feed_forward = values.at("mlp_bias"),
                 .norm = values.at("norm_bias"),
                 .transform = values.at("classifier_bias"),
                 .token_scores = values.at("decoder_bias")};
  spec.encoder_prefix = "model.";
  spec.embeddings.type_rows = 0;
  spec.embeddings.word_table = "model.embeddings.tok_embeddings.weight";
  spec.embeddings.norm = "model.embeddings.norm";
  describe_modernbert_layers(config, spec);
  describe_modernbert_initializer(config, spec);
  const ClassifierSpec classifier{"classifier", config.classifier_dropout.value_or(0)};
  spec.heads = {.pooling = values.at("classifier_pooling") == "mean" ? Pooling::mean : Pooling::first_token,
                .tasks_share_transform = true,
                .label_classifier = classifier,
                .span_classifier = classifier,
                .tag_classifier = classifier,
                .token_transform = "head.dense",
                .token_norm = "head.norm",
                .token_bias = "decoder.bias",
                .transform_activation =
                    values.at("classifier_activation") == "gelu" ? Activation::gelu_erf : Activation::gelu_tanh,
                .tied_decoder = "decoder",
                .pretraining_prefix = "head."};
  return spec;
}

}  // namespace

const Family& modernbert_family() {
  static const Family family{.model_type = "modernbert",
                             .class_prefix = "ModernBert",
                             .keys = modernbert_keys(),
                             .make_spec = make_modernbert_spec,
                             .set_defaults = set_modernbert_defaults,
                             .set_published_values = set_published_modernbert,
                             .check = check_modernbert,
                             .read_null = read_modernbert_null,
                             .sequence_end_keys = {{"bos_token_id", "eos_token_id"}, {"cls_token_id", "sep_token_id"}},
                             .function_keys = {kPeriodKey, kLayerTypesKey, "local_attention", kGlobalRopeThetaKey,
                                               kLocalRopeThetaKey, "classifier_activation"},
                             .needs_tokenizer_json = true,
                             .spellings = modernbert_spellings()};
  return family;
}

}  // namespace bert
