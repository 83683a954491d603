#include "model/model_definition.h"

#include "model/family.h"

namespace bert {

std::string ModelDefinition::class_name() const { return config.family->class_prefix + head->class_suffix(spec); }

Json ModelDefinition::to_json() const {
  Json json = {{"architectures", Json::array({class_name()})}};
  json.update(config.to_json());
  const std::vector<std::string> labels = head->labels();
  for (size_t id = 0; id < labels.size(); ++id) {
    json["id2label"][std::to_string(id)] = labels[id];
    json["label2id"][labels[id]] = id;
  }
  return json;
}

Json ModelDefinition::config_file() const {
  Json json = to_json();
  if (const std::string problem = head->problem_type(); !problem.empty()) json["problem_type"] = problem;
  for (const auto& [first, last] : config.family->sequence_end_keys) {
    if (config.bos_token_id) json[first] = *config.bos_token_id;
    if (config.eos_token_id) json[last] = *config.eos_token_id;
  }
  // Without it, transformers takes so large a tokenizer for Mistral's, and advises a fix that would change its ids.
  if (config.vocab_size > 100'000) json["transformers_version"] = "5.0.0";
  return json;
}

}  // namespace bert
