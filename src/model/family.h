// A family of encoders: all the models with one model_type in Hugging Face's config.json.
//
// Each family is one file, model/families/NAME.cpp, that defines `const Family& NAME_family()`. The build lists that
// folder, so nothing else needs to hear of a new one.
#pragma once

#include <string>
#include <vector>

#include "model/model_config.h"

namespace bert {

struct Family {
  std::string model_type;
  std::string class_prefix;    // with a head's suffix, the name of the class that Hugging Face loads it as
  KeyTable<ModelConfig> keys;  // those of the recipe are written to config.json, in this order
  ModelSpec (*make_spec)(const ModelConfig&) = nullptr;
  // These two are optional. The first changes the defaults that differ from ModelConfig's own.
  void (*set_defaults)(ModelConfig&) = nullptr;
  void (*check)(const ModelConfig&, const Section& blamed) = nullptr;
  // Whether Hugging Face has default values of bos_token_id and eos_token_id, which config.json must then replace.
  bool states_sequence_ends = false;
};

std::vector<std::string> model_types();
// The family that the section's model_type names, or `otherwise` if it has none.
const Family& family_named_in(const Section& section, const Family& otherwise);

}  // namespace bert
