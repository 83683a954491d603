#include "model/heads/heads.h"

#include "core/errors.h"
#include "core/json.h"

namespace bert {

std::shared_ptr<const Head> stored_head(const Path& config_json) {
  const nlohmann::json json = read_json_object(config_json);
  const std::string classes = json.value("architectures", nlohmann::json()).dump();
  if (classes.find(kSpanSuffix) != std::string::npos) return span_head();
  if (classes.find(kClassificationSuffix) == std::string::npos) return pretraining_head();

  std::vector<std::string> labels;
  const nlohmann::json names = json.value("id2label", nlohmann::json{{"0", "LABEL_0"}, {"1", "LABEL_1"}});
  for (size_t id = 0; id < std::max<size_t>(names.size(), 1); ++id) {
    const auto name = names.find(std::to_string(id));
    if (name == names.end()) reject("{}: id2label has no label {}. Number them from 0", config_json.string(), id);
    labels.push_back(name->is_string() ? name->get<std::string>() : name->dump());
  }
  return classification_head(std::move(labels));
}

}  // namespace bert
