#include "model/model_definition.h"

#include "model/family.h"

namespace bert {

std::string ModelDefinition::class_name() const { return config.family->class_prefix + head->class_suffix(); }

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

}  // namespace bert
