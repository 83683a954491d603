#include "io/data_sets/data_card.h"

#include <fnmatch.h>
#include <yaml-cpp/yaml.h>

#include "core/json.h"
#include "core/log.h"
#include "core/text.h"
#include "io/data_sets/split_names.h"

namespace bert {
namespace {

// What stands between the first line, which is ---, and the next such line.
std::string front_matter_of(const Path& readme) {
  constexpr int64_t kMostBytes = 8 << 20;
  const std::string text = InputFile(readme).first_bytes(kMostBytes);
  const size_t end = text.find("\n---");
  return text.starts_with("---") && end != std::string::npos ? text.substr(0, end) : "";
}

// A * stays within a name, and ** crosses folders.
bool matches_pattern(std::string pattern, const Path& relative) {
  if (pattern.starts_with("./")) pattern.erase(0, 2);
  const size_t any_depth = pattern.find("**");
  if (any_depth != std::string::npos && pattern.substr(any_depth).starts_with("**/")) pattern.erase(any_depth + 1, 2);
  return fnmatch(pattern.c_str(), relative.c_str(), any_depth == std::string::npos ? FNM_PATHNAME : 0) == 0;
}

class Subset {
 public:
  Subset(const Path& folder, const std::vector<Path>& files) : folder_(folder), files_(files) {}

  // `listed` is a pattern, a list of them, {split, path}, a list of those, or a map from splits to patterns.
  void add(const YAML::Node& listed, const std::string& split, int depth = 0) {
    constexpr int kMaxDepth = 4;  // an alias may hold itself
    if (!listed || depth > kMaxDepth) return;
    if (listed.IsScalar()) return add_matches(listed.Scalar(), split);
    if (listed.IsMap() && listed["split"]) return add(listed["path"], listed["split"].as<std::string>(), depth + 1);
    for (const auto& item : listed) {
      listed.IsMap() ? add(item.second, item.first.as<std::string>(), depth + 1) : add(item, split, depth + 1);
    }
  }

  void add_matches(const std::string& pattern, const std::string& split) {
    for (const Path& file : files_) {
      if (matches_pattern(pattern, file.lexically_relative(folder_))) files_by_split[split].insert(file);
    }
  }

  std::map<std::string, std::set<Path>> files_by_split;

 private:
  const Path& folder_;
  const std::vector<Path>& files_;
};

DataCard read_subsets(const YAML::Node& configs, const Path& folder, const std::vector<Path>& files) {
  DataCard card;
  for (const YAML::Node& config : configs) {
    Subset subset(folder, files);
    subset.add(config["data_files"], kTrainingSplit);
    if (subset.files_by_split.empty()) continue;
    const auto name = config["config_name"].as<std::string>("default");
    if (name == "default" || config["default"].as<bool>(false)) return {subset.files_by_split, {name}};
    card.subsets.push_back(name);
    for (auto& [split, matched] : subset.files_by_split) card.files_by_split[split].merge(matched);
  }
  return card;
}

// Of a feature that is a class, or a list of classes. The node is null for any other.
YAML::Node class_names_of(const YAML::Node& feature) {
  for (const char* kind : {"dtype", "sequence", "list"}) {
    const YAML::Node type = feature[kind];
    if (type && type.IsMap() && type["class_label"]) return type["class_label"]["names"];
  }
  return {};
}

// `info` describes one subset, or is a list with an entry for each. The names are a list, or a map from their numbers.
ClassNamesByColumn read_class_names(const YAML::Node& info, const std::vector<std::string>& subsets) {
  if (info.IsSequence()) {
    for (const YAML::Node& entry : info) {
      const std::vector name = {entry["config_name"].as<std::string>("default")};
      if (entry.IsMap() && (info.size() == 1 || name == subsets)) return read_class_names(entry, subsets);
    }
    return {};
  }
  ClassNamesByColumn by_column;
  for (const YAML::Node& feature : info["features"]) {
    const YAML::Node names = class_names_of(feature);
    for (size_t number = 0; number < names.size(); ++number) {
      by_column[feature["name"].as<std::string>()].push_back(names[number].as<std::string>());
    }
  }
  return by_column;
}

// Each split has a folder of its name.
DataCard read_saved_splits(const Path& list, const std::vector<Path>& files) {
  const Path folder = list.parent_path();
  Subset subset(folder, files);
  for (const nlohmann::json& split : read_json_object(list).value("splits", nlohmann::json::array())) {
    if (split.is_string()) subset.add_matches(split.get<std::string>() + "/**", split);
  }
  return subset.files_by_split.empty() ? DataCard() : DataCard{subset.files_by_split, {"default"}};
}

}  // namespace

DataCard DataCard::read(const Path& folder, const std::vector<Path>& files) {
  if (const Path list = folder / "dataset_dict.json"; is_file(list)) return read_saved_splits(list, files);
  const Path readme = folder / "README.md";
  const std::string front_matter = is_file(readme) ? front_matter_of(readme) : "";
  if (front_matter.find("data_files") == std::string::npos && front_matter.find("class_label") == std::string::npos)
    return {};
  try {
    const YAML::Node top = YAML::Load(front_matter);
    DataCard card = top["configs"] ? read_subsets(top["configs"], folder, files) : DataCard();
    if (top["dataset_info"]) card.class_names = read_class_names(top["dataset_info"], card.subsets);
    return card;
  } catch (const YAML::Exception& error) {
    log::warn("{} line {}: {}. So its YAML is not used, and the files' names tell the splits", readme.string(),
              error.mark.line + 1, error.msg);
    return {};
  }
}

}  // namespace bert
