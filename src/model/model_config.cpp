#include "model/model_config.h"

#include "model/family.h"

namespace bert {

ModelConfig ModelConfig::defaults_of(const Family& family) {
  ModelConfig config{.family = &family};
  if (family.set_defaults != nullptr) family.set_defaults(config);
  return config;
}

ModelConfig ModelConfig::as_published(const Family& family) {
  ModelConfig config = defaults_of(family);
  if (family.set_published_values != nullptr) family.set_published_values(config);
  return config;
}

ModelConfig ModelConfig::from_file(const Path& config_json) {
  const Setting settings = read_json_settings(config_json);
  const Section section(settings, "");
  ModelConfig config;
  config.read(section);
  // Elsewhere a null means the default, but here it says that there is no padding token.
  if (settings.find("pad_token_id") != nullptr && section.find("pad_token_id") == nullptr) config.pad_token_id = -1;
  for (const Setting& setting : settings.children) {
    const bool is_null = setting.kind == Setting::Kind::empty;
    if (is_null && config.family->read_null != nullptr) config.family->read_null(setting.key, config);
  }
  config.check(section);
  return config;
}

void ModelConfig::read(const Section& section) {
  if (const Family& named = family_named_in(section, *family); &named != family) *this = defaults_of(named);
  read_keys(section, family->keys, *this);
}

void ModelConfig::check(const Section& section) const {
  if (hidden_size % num_attention_heads != 0) {
    section.refuse(family->key_for("num_attention_heads"),
                   fmt::format("is {}, which does not divide {} {}. Change one of them; it is usual to have "
                               "one head for every 64 channels",
                               num_attention_heads, family->key_for("hidden_size"), hidden_size));
  }
  if (family->check != nullptr) family->check(*this, section);
  if (pad_token_id >= vocab_size) {
    section.refuse("pad_token_id", fmt::format("is {}. Use an id below vocab_size {}", pad_token_id, vocab_size));
  }
}

void ModelConfig::require_shape_of(ModelConfig stored, const Path& folder) const {
  if (is_padded_vocabulary(stored.vocab_size, vocab_size)) stored.vocab_size = vocab_size;
  // The lists have the same keys, unless they already differ in the first, which is model_type.
  const KeyValues ours = values();
  const KeyValues theirs = stored.values();
  for (size_t i = 0; i < ours.size(); ++i) {
    if (ours[i].role != KeyRole::shape || ours[i].value == theirs[i].value) continue;
    reject("model.{} is {} in this run, but the weights in {} have {}. Use their value, or start from other weights",
           ours[i].name, ours[i].text(), folder.string(), theirs[i].text());
  }
}

bool ModelConfig::set_global_rope_theta(double theta) {
  if (!family_values.contains(kGlobalRopeThetaKey)) return false;
  family_values[kGlobalRopeThetaKey] = theta;
  return true;
}

KeyValues ModelConfig::values() const {
  KeyValues all = values_of(family->keys, *this);
  const KeyInfo model_type{"model_type", "one of " + join(model_types(), ", "), KeyRole::shape, "The model's family."};
  all.insert(all.begin(), KeyValue{model_type, family->model_type});
  return all;
}

Json ModelConfig::to_json() const {
  Json json;
  for (const KeyValue& key : values()) {
    // Without its null, Hugging Face would take the default padding token.
    const bool is_set = !key.value.is_null() || key.name == "pad_token_id";
    if (key.role >= KeyRole::recipe && is_set) json[key.name] = key.value;
  }
  return json;
}

ModelSpec ModelConfig::spec() const { return family->make_spec(*this); }

}  // namespace bert
