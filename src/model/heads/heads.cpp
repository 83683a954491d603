#include "model/heads/heads.h"

#include "core/errors.h"
#include "core/json.h"

namespace bert {

namespace {

bool has_class(const nlohmann::json& config, const char* suffix) {
  return config.value("architectures", nlohmann::json()).dump().find(suffix) != std::string::npos;
}

std::vector<std::string> labels_in(const nlohmann::json& config, const Path& source) {
  std::vector<std::string> labels;
  const nlohmann::json names = config.value("id2label", nlohmann::json{{"0", "LABEL_0"}, {"1", "LABEL_1"}});
  for (size_t id = 0; id < std::max<size_t>(names.size(), 1); ++id) {
    const auto name = names.find(std::to_string(id));
    if (name == names.end()) reject("{}: id2label has no label {}. Number them from 0", source.string(), id);
    labels.push_back(name->is_string() ? name->get<std::string>() : name->dump());
  }
  return labels;
}

}  // namespace

std::shared_ptr<const Head> stored_head(const Path& config_json) {
  const nlohmann::json json = read_json_object(config_json);
  if (has_class(json, kSpanSuffix)) return span_head();
  if (has_class(json, kTaggingSuffix)) return tagging_head(labels_in(json, config_json));
  if (!has_class(json, kClassificationSuffix)) return pretraining_head();
  return json.value("problem_type", nlohmann::json()) == kMultiLabelProblem
             ? multi_label_head(labels_in(json, config_json))
             : classification_head(labels_in(json, config_json));
}

std::vector<std::string> stored_labels(const std::optional<Path>& folder, const char* class_suffix) {
  if (!folder || !is_file(*folder / "config.json")) return {};
  const nlohmann::json json = read_json_object(*folder / "config.json");
  return has_class(json, class_suffix) ? labels_in(json, *folder / "config.json") : std::vector<std::string>();
}

}  // namespace bert
