// What most families have in common, for a family's file to start from: the usual keys of config.json, and the spec of
// the original post-norm encoder.
#pragma once

#include <map>
#include <set>
#include <string>

#include "model/family.h"

namespace bert {

inline constexpr int64_t kMaxModelWidth = 1 << 17;

// The sizes, dropouts and so on, as Hugging Face's BertConfig spells them.
KeyTable<ModelConfig> usual_keys();
// The same, under a family's own names, and without those that it lacks.
KeyTable<ModelConfig> respelt_keys(const std::map<std::string, std::string>& spellings,
                                   const std::set<std::string>& lacked);
KeyType<Activation> activation_type();
// For a family whose classifier's dropout is hidden_dropout_prob unless this key is set.
Key<ModelConfig> classifier_dropout_key();

// Everything but the tensors' names and the heads, from those keys. All the layers are alike.
ModelSpec usual_spec(const ModelConfig& config);
// Sets spec.encoder_prefix, and gives the embeddings their usual names under it.
void name_embeddings(ModelSpec& spec, const std::string& encoder_prefix);
// Gives the layers BERT's names, under spec.encoder_prefix.
void name_layers(ModelSpec& spec);
// Gives them these names, under spec.encoder_prefix, the list's name and each layer's number.
void name_layers(ModelSpec& spec, const char* list_name, const LayerNames& names);
// Puts `prefix` before each name.
LayerNames with_prefix(const std::string& prefix, LayerNames names);

// A key that only one family has. Its value lies in ModelConfig::family_values, where set_defaults puts the default.
template <class Value>
Key<ModelConfig> family_key(const char* name, const KeyType<Value>& type, KeyRole role, const char* help) {
  return {{name, type.description, role, help},
          [type, name](const Section& section, std::string_view key, ModelConfig& config) {
            if (const std::optional<Value> given = type.read(section, key))
              config.family_values[name] = type.write(*given);
          },
          [name](const ModelConfig& config) { return config.family_values.value(name, Json()); }};
}

// A key that selects a variant of the model which is not built here. Any value but `only` is refused, with `reason`.
template <class Value>
Key<ModelConfig> fixed_key(const char* name, const KeyType<Value>& type, Value only, const char* reason,
                           KeyRole role = KeyRole::local) {
  const std::string wanted = KeyValue{{}, type.write(only)}.text();
  return {{name, "always " + wanted, role, fmt::format("{}.", reason)},
          [=](const Section& section, std::string_view key, ModelConfig& /*config*/) {
            if (type.read(section, key).value_or(only) == only) return;
            section.refuse(key,
                           fmt::format("is {}. {}, so only {} can be trained", *section.text(key), reason, wanted));
          },
          [=](const ModelConfig& /*config*/) { return type.write(only); }};
}

// A key that people copy from a config.json, and that changes nothing here.
Key<ModelConfig> ignored_key(const char* name);

}  // namespace bert
