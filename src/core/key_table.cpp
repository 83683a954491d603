#include "core/key_table.h"

#include <map>

namespace bert {

std::string KeyValue::text() const {
  if (value.is_string()) return value.get<std::string>();
  return value.is_number_float() ? fmt::format("{}", value.get<double>()) : json_line(value);
}

void refuse_unknown_keys(const Section& section, const std::vector<std::string>& names) {
  std::vector<std::string> here;
  std::map<std::string, std::vector<std::string>> by_section;
  for (const std::string& name : names) {
    const size_t dot = name.find('.');
    const std::string first = name.substr(0, dot);
    if (std::ranges::count(here, first) == 0) here.push_back(first);
    if (dot != std::string::npos) by_section[first].push_back(name.substr(dot + 1));
  }
  section.allow_only(here);
  for (const auto& [first, inner] : by_section) refuse_unknown_keys(section.section(first), inner);
}

std::pair<Section, std::string> find_section_of(const Section& top, const std::string& name) {
  const size_t dot = name.find('.');
  if (dot == std::string::npos) return {top, name};
  return find_section_of(top.section(name.substr(0, dot)), name.substr(dot + 1));
}

void require_key(const Section& section, const KeyInfo& key) {
  if (key.rivals.empty()) return section.require({key.name});
  const auto is_set = [&](const std::string& name) { return section.find(name) != nullptr; };
  if (is_set(key.name) || std::ranges::any_of(key.rivals, is_set)) return;
  section.refuse(key.name, "is missing. Add it, or " + join(key.rivals, " or "));
}

bool yields_to_rival(const Section& section, const KeyInfo& key) {
  const std::string name = key.name.substr(key.name.rfind('.') + 1);
  const Setting* own = section.find(name);
  bool yields = false;
  for (const std::string& other : key.rivals) {
    const Setting* rival = section.find(other);
    if (own == nullptr || rival == nullptr) continue;
    if (own->from_command_line == rival->from_command_line) {
      section.refuse(other, fmt::format("is set together with {}. Remove one of them", name));
    }
    yields = yields || rival->from_command_line;
  }
  return yields;
}

std::string describe_keys(const KeyValues& keys) {
  std::string text;
  for (const KeyValue& key : keys) {
    const bool has_default = !key.is_required && !key.value.is_null();
    text += fmt::format("{}:{}  # {}{} It is {}.\n", key.name, has_default ? " " + json_line(key.value) : "",
                        key.is_required ? "Required. " : "", key.help, key.type);
  }
  return text;
}

}  // namespace bert
