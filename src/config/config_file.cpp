#include "config/config_file.h"

#include <yaml-cpp/yaml.h>

#include <charconv>
#include <functional>

#include "core/encoding.h"
#include "core/errors.h"
#include "core/text.h"

namespace bert {
namespace {

constexpr int64_t kMaxFileBytes = 1 << 20;
constexpr int kMaxValues = 100'000;  // aliases can make a small file expand without end
constexpr int kMaxDepth = 16;

class Converter {
 public:
  Converter(std::function<std::string(int line)> origin_of, bool from_command_line)
      : origin_of_(std::move(origin_of)), from_command_line_(from_command_line) {}

  Setting convert(const YAML::Node& node, int line, int depth = 0) {
    Setting setting{.origin = origin_of_(line), .from_command_line = from_command_line_};
    if (++values_ > kMaxValues || depth > kMaxDepth) {
      reject("{}: the config expands to over {} values or {} levels. Check its aliases", setting.origin, kMaxValues,
             kMaxDepth);
    }
    if (node.IsScalar()) {
      // Python's None is how llm-pytorch's configs say null.
      if (node.Scalar() == "None" && node.Tag() == "?") return setting;
      setting.kind = Setting::Kind::text;
      setting.text = node.Scalar();
    } else if (node.IsSequence()) {
      setting.kind = Setting::Kind::list;
      for (const YAML::Node& item : node) setting.children.push_back(convert(item, item.Mark().line + 1, depth + 1));
    } else if (node.IsMap()) {
      convert_map(node, setting, depth);
    }
    return setting;
  }

 private:
  void convert_map(const YAML::Node& node, Setting& map, int depth) {
    map.kind = Setting::Kind::map;
    std::vector<Setting> merged;  // from "<<: *anchor"; keys written out win over these
    for (const auto& pair : node) {
      Setting child = convert(pair.second, pair.first.Mark().line + 1, depth + 1);
      child.key = pair.first.Scalar();
      if (child.key == "<<" && child.kind == Setting::Kind::list) {
        merged.insert(merged.end(), child.children.begin(), child.children.end());
      } else if (child.key == "<<" && child.kind == Setting::Kind::map) {
        merged.push_back(std::move(child));
      } else if (const Setting* earlier = map.find(child.key)) {
        reject("{}: '{}' is already set at {}. Remove one of them", child.origin, child.key, earlier->origin);
      } else {
        map.children.push_back(std::move(child));
      }
    }
    for (const Setting& base : merged) {
      for (const Setting& child : base.children) {
        if (map.find(child.key) == nullptr) map.children.push_back(child);
      }
    }
  }

  std::function<std::string(int line)> origin_of_;
  bool from_command_line_;
  int values_ = 0;
};

// Characters that look right in an editor, and that YAML would take as part of a key or value.
void refuse_look_alikes(const std::string& text, const Path& path) {
  int number = 0;
  for (const std::string_view line : split_lines(text)) {
    ++number;
    const size_t start = line.find_first_not_of(" \t");
    if (start == std::string_view::npos || line[start] == '#') continue;
    const std::string_view code = line.substr(0, line.find(" #"));
    const auto has = [&](std::string_view piece) { return code.find(piece) != std::string_view::npos; };
    const char* complaint = nullptr;
    if (line.substr(0, start).find('\t') != std::string_view::npos && !trim(text).starts_with('{')) {
      complaint = "it is indented with a tab, which YAML forbids. Use spaces";
    } else if (has("\u00A0") && !has("\"") && !has("'")) {
      complaint = "it has a non-breaking space, as text copied from a web page may. Type plain spaces";
    } else if (has(": \u201C") || has(": \u2018") || has("- \u201C") || has("- \u2018")) {
      complaint = "it has typographic quotes. Use plain ones";
    }
    if (complaint != nullptr) reject("{} line {}: {}", path.string(), number, complaint);
  }
}

Setting parse_value(std::string_view text, const std::string& origin) {
  Converter converter([&](int /*line*/) { return origin; }, true);
  // Only lists, maps, quotes and null need the parser. Other text stays as typed, such as *.hdf5 or "run #2".
  const bool is_yaml = text.empty() || text.find_first_of("[{\"'") == 0 || to_lower(text) == "null" || text == "~";
  if (!is_yaml) return text == "None" ? converter.convert({}, 0) : converter.convert(YAML::Node(std::string(text)), 0);
  try {
    return converter.convert(YAML::Load(std::string(text)), 0);
  } catch (const YAML::Exception& error) {
    reject("{}: the value is not valid YAML ({}). Correct it, or put it in quotes", origin, error.msg);
  }
}

Setting& named_item(Setting& list, std::string_view name, const std::string& origin) {
  std::vector<std::string> names;
  for (Setting& item : list.children) {
    const Setting* own = item.find("name");
    if (own == nullptr) continue;
    if (own->text == name) return item;
    names.push_back(own->text);
  }
  reject("{}: {} has no item '{}'. Items count from 1, and there are {}{}", origin, list.key, name,
         list.children.size(), names.empty() ? "" : ". Their names are " + join(names, ", "));
}

Setting& list_item(Setting& list, std::string_view name, const std::string& origin) {
  size_t number = 0;
  const auto parsed = std::from_chars(name.data(), name.data() + name.size(), number);
  if (parsed.ptr != name.data() + name.size() || number < 1 || number > list.children.size() + 1) {
    return named_item(list, name, origin);
  }
  if (number > list.children.size()) list.children.push_back({.origin = origin});
  return list.children[number - 1];
}

Setting& child_of(Setting& parent, std::string_view name, const std::string& origin) {
  if (parent.kind == Setting::Kind::empty && name == "1") parent.kind = Setting::Kind::list;
  if (parent.kind == Setting::Kind::list) return list_item(parent, name, origin);
  if (parent.kind == Setting::Kind::text) {
    reject("{}: {} is a single value at {}, so it has no key '{}'. Check the dotted key", origin, parent.key,
           parent.origin, name);
  }
  const Setting* existing = parent.find(name);
  return parent.put(existing != nullptr ? *existing : Setting{.key = std::string(name), .origin = origin});
}

// An unset shell variable leaves it empty, and the default folder may hold another run.
[[noreturn]] void refuse_empty_output_dir(const std::string& origin) {
  reject("{}: output_dir is empty. Name the run's folder, or leave the key out to take the default", origin);
}

// `assignment` is a dotted key, "=" and a YAML value. List items count from 1, or go by their `name`.
void apply_override(Setting& root, const std::string& assignment) {
  const std::string origin = fmt::format("argument '{}'", assignment);
  const size_t equals = assignment.find('=');
  if (equals == std::string::npos || equals == 0) {
    reject("{} is not KEY=VALUE. Write it like phases.2.steps=100, with no spaces around the =", origin);
  }
  Setting* target = &root;
  for (size_t start = 0; start <= equals;) {
    const size_t end = std::min(assignment.find('.', start), equals);
    target = &child_of(*target, std::string_view(assignment).substr(start, end - start), origin);
    start = end + 1;
  }
  const std::string_view text = trim(std::string_view(assignment).substr(equals + 1));
  if (text.empty() && assignment.starts_with("output_dir=")) refuse_empty_output_dir(origin);
  Setting value = parse_value(text, origin);
  value.key = target->key;
  *target = std::move(value);
}

// `model: PATH` is short for `model: {config_file: PATH}`, which leaves room for further keys.
void expand_model_path(Setting& root) {
  const Setting* model = root.find("model");
  if (model == nullptr || model->kind != Setting::Kind::text) return;
  Setting map{.key = "model", .origin = model->origin};
  Setting file = *model;
  file.key = "config_file";
  map.put(std::move(file));
  root.put(std::move(map));
}

Setting read_yaml_settings(const Path& path) {
  if (path.extension() == ".py") {
    reject("{} is a Python config. Write it as YAML: configs/bert-large-lamb.yaml is llm-pytorch's recipe",
           path.string());
  }
  const std::string text = read_text(path, kMaxFileBytes);
  refuse_look_alikes(text, path);
  Converter converter([&](int line) { return fmt::format("{} line {}", path.string(), line); }, false);
  try {
    std::vector<YAML::Node> documents;
    for (const YAML::Node& document : YAML::LoadAll(text)) {
      if (!document.IsNull()) documents.push_back(document);
    }
    if (documents.empty()) reject("{} is empty. Start from a copy of configs/bert-tiny.yaml", path.string());
    if (documents.size() > 1) {
      reject("{} line {}: a second YAML document starts. Remove the '---' before it", path.string(),
             documents[1].Mark().line + 1);
    }
    Setting root = converter.convert(documents[0], 1);
    root.origin = path.string();
    return root;
  } catch (const YAML::Exception& error) {
    reject(
        "{} line {}: this is not valid YAML ({}). Check the indentation, colons, brackets and quotes; put a value "
        "that starts with * or has backslashes in single quotes",
        path.string(), error.mark.line + 1, error.msg);
  }
}

}  // namespace

Setting read_settings(const Path& path, const std::vector<std::string>& overrides) {
  Setting root = read_yaml_settings(path);
  const Section must_be_a_map(root, "");
  expand_model_path(root);
  for (const std::string& assignment : overrides) {
    apply_override(root, assignment);
    expand_model_path(root);
  }
  if (const Setting* folder = root.find("output_dir"); folder != nullptr && trim(folder->text).empty()) {
    // A typed null is a plain request for the default.
    const bool is_blank = folder->kind == Setting::Kind::empty && !folder->from_command_line;
    if (is_blank || folder->kind == Setting::Kind::text) refuse_empty_output_dir(folder->origin);
  }
  return root;
}

Setting settings_of(const std::vector<std::string>& assignments) {
  Setting root{.kind = Setting::Kind::map, .origin = "the command line"};
  for (const std::string& assignment : assignments) apply_override(root, assignment);
  return root;
}

}  // namespace bert
