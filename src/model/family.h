// A family of encoders: all the models with one model_type in Hugging Face's config.json.
//
// Each family is one file, model/families/NAME.cpp, that defines `const Family& NAME_family()`. The build lists that
// folder, so nothing else needs to hear of a new one.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "model/model_config.h"

namespace bert {

struct Family {
  // This family's name for one of BertConfig's keys.
  std::string key_for(const std::string& usual) const {
    return spellings.contains(usual) ? spellings.at(usual) : usual;
  }

  std::string model_type;
  std::string class_prefix;    // with a head's suffix, the name of the class that Hugging Face loads it as
  KeyTable<ModelConfig> keys;  // those of the recipe are written to config.json, in this order
  ModelSpec (*make_spec)(const ModelConfig&) = nullptr;
  // These three are optional. The first changes Hugging Face's defaults that differ from ModelConfig's own. The second
  // follows it where no file describes the model, and sets what the family's published models have instead.
  void (*set_defaults)(ModelConfig&) = nullptr;
  void (*set_published_values)(ModelConfig&) = nullptr;
  void (*check)(const ModelConfig&, const Section& blamed) = nullptr;
  // Optional. Gives a meaning to the keys that a config.json sets to null, which otherwise keep their defaults.
  void (*read_null)(const std::string& key, ModelConfig&) = nullptr;
  // The keys for the ids of a sequence's first and last token, where Hugging Face has defaults that config.json must
  // replace.
  std::vector<std::pair<std::string, std::string>> sequence_end_keys;
  // Its own keys that change what given weights compute. A run that starts from weights is warned of other values.
  std::vector<std::string> function_keys;
  bool needs_tokenizer_json = false;             // AutoTokenizer ignores the stated class for this model_type
  std::map<std::string, std::string> spellings;  // of BertConfig's keys, where it has its own
};

std::vector<std::string> model_types();
// The family that the section's model_type names, or `otherwise` if it has none.
const Family& family_named_in(const Section& section, const Family& otherwise);

}  // namespace bert
