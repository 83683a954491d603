#include "core/settings.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "core/errors.h"
#include "core/json.h"
#include "core/text.h"

namespace bert {
namespace {

// Takes 65_536, +5 and 6e-3, which YAML parsers disagree about.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  text = trim(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  std::string digits(text);
  std::erase(digits, '_');
  T value{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc() || end != digits.data() + digits.size()) return std::nullopt;
  return value;
}

std::optional<int64_t> parse_integer(std::string_view text) {
  if (const auto exact = parse_number<int64_t>(text)) return exact;
  // In much of the world 10.000 is ten thousand, so it must not quietly become ten.
  if (trim(text).ends_with(".000")) return std::nullopt;
  const auto real = parse_number<double>(text);
  if (real && std::abs(*real) < 0x1p53 && *real == std::floor(*real)) return static_cast<int64_t>(*real);
  return std::nullopt;
}

Setting from_json_value(const nlohmann::json& value, const std::string& origin, int depth) {
  constexpr int kMaxDepth = 64;
  if (depth > kMaxDepth) reject("{} is nested over {} levels deep. Check that it is a config", origin, kMaxDepth);
  Setting setting{.origin = origin};
  if (value.is_structured()) {
    setting.kind = value.is_array() ? Setting::Kind::list : Setting::Kind::map;
    for (const auto& [key, child] : value.items()) {
      setting.children.push_back(from_json_value(child, origin, depth + 1));
      if (value.is_object()) setting.children.back().key = key;
    }
  } else if (!value.is_null()) {
    setting.kind = Setting::Kind::text;
    setting.text = value.is_string() ? value.get<std::string>() : value.dump();
  }
  return setting;
}

Path to_path(std::string text) {
  const char* home = std::getenv("HOME");
  if (home != nullptr && text.starts_with("~/")) text.replace(0, 1, home);
  return text;
}

}  // namespace

const Setting* Setting::find(std::string_view child_key) const {
  const auto found = std::ranges::find(children, child_key, &Setting::key);
  return found == children.end() ? nullptr : &*found;
}

Setting& Setting::put(Setting child) {
  kind = Kind::map;
  const auto found = std::ranges::find(children, child.key, &Setting::key);
  return found == children.end() ? children.emplace_back(std::move(child)) : *found = std::move(child);
}

void Setting::put_default(const std::string& child_key, const std::string& value) {
  const Setting* child = find(child_key);
  if (child == nullptr || child->kind == Kind::empty)
    put({.kind = Kind::text, .key = child_key, .origin = origin, .text = value});
}

Setting read_json_settings(const Path& path) { return from_json_value(read_json_object(path), path.string(), 0); }

Setting settings_from_json(const std::string& text, const Path& origin) {
  return from_json_value(parse_json_object(text, origin), origin.string(), 0);
}

std::string Interval::describe() const {
  std::string text = fmt::format("{} {}", includes_low ? "at least" : "above", low);
  if (high == kNonNegative.high) return text;
  return fmt::format("{} and {} {}", text, includes_high ? "at most" : "below", high);
}

Section::Section(const Setting& map, std::string name) : map_(&map), name_(std::move(name)) {
  if (map.kind != Setting::Kind::map && map.kind != Setting::Kind::empty) {
    reject("{}: {} must be a set of 'key: value' lines, with a space after each colon", map.origin,
           name_.empty() ? "the config" : name_);
  }
}

void Section::allow_only(const std::vector<std::string>& keys) const {
  for (const Setting& child : map_->children) {
    if (std::ranges::find(keys, child.key) != keys.end()) continue;
    const std::optional<std::string> meant = nearest(child.key, keys);
    reject("{}: unknown key '{}'. {}The keys here are {}", child.origin, full_name(child.key),
           meant ? fmt::format("Did you mean '{}'? ", *meant) : "", join(keys, ", "));
  }
}

void Section::require(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) {
    if (find(key) == nullptr) refuse(key, "is missing. Add it: it has no default");
  }
}

const Setting* Section::find(std::string_view key) const {
  const Setting* child = map_->find(key);
  return child != nullptr && child->kind != Setting::Kind::empty ? child : nullptr;
}

Section Section::section(std::string_view key) const {
  static const Setting absent;
  const Setting* child = find(key);
  return {child != nullptr ? *child : absent, full_name(key)};
}

std::optional<std::string> Section::text(std::string_view key) const {
  const Setting* child = find(key);
  if (child == nullptr) return std::nullopt;
  if (child->kind != Setting::Kind::text) refuse(key, "must be a single value, not a list or a set of keys");
  return child->text;
}

std::optional<Path> Section::path(std::string_view key) const {
  const auto value = text(key);
  if (!value || value->empty()) return std::nullopt;
  return to_path(*value);
}

std::vector<std::string> Section::texts(std::string_view key) const {
  const Setting* child = find(key);
  if (child == nullptr) return {};
  std::vector<std::string> texts;
  for (const Setting& item : child->kind == Setting::Kind::list ? child->children : std::vector{*child}) {
    if (item.kind != Setting::Kind::text) refuse(key, "must be one value, such as a path, or a list of them");
    if (!item.text.empty()) texts.push_back(item.text);
  }
  return texts;
}

std::vector<Path> Section::paths(std::string_view key) const {
  std::vector<Path> paths;
  for (const std::string& text : texts(key)) paths.push_back(to_path(text));
  return paths;
}

std::optional<bool> Section::flag(std::string_view key) const {
  const auto value = text(key);
  if (!value) return std::nullopt;
  const std::string word = to_lower(trim(*value));
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  refuse(key, fmt::format("is '{}'. Write true or false", *value));
}

std::optional<double> Section::number(std::string_view key, Interval allowed) const {
  const auto value = text(key);
  if (!value) return std::nullopt;
  const auto parsed = parse_number<double>(*value);
  if (!parsed || std::isnan(*parsed)) {
    refuse(key, fmt::format("is '{}', which is not a number. Write it as 0.006 or 6e-3 is written", *value));
  }
  const bool low_ok = allowed.includes_low ? *parsed >= allowed.low : *parsed > allowed.low;
  const bool high_ok = allowed.includes_high ? *parsed <= allowed.high : *parsed < allowed.high;
  if (!low_ok || !high_ok) refuse(key, fmt::format("is {}. Use a finite number {}", *value, allowed.describe()));
  return parsed;
}

std::optional<int64_t> Section::integer(std::string_view key, int64_t low, int64_t high) const {
  const auto value = text(key);
  if (!value) return std::nullopt;
  const auto parsed = parse_integer(*value);
  if (!parsed) {
    refuse(key, fmt::format("is '{}', which is not a whole number. Write it as 65536 or 65_536 is written", *value));
  }
  if (*parsed < low || *parsed > high) refuse(key, fmt::format("is {}. Use a value from {} to {}", *value, low, high));
  return parsed;
}

std::optional<size_t> Section::choice_index(std::string_view key, const std::vector<std::string>& names) const {
  const auto value = text(key);
  if (!value) return std::nullopt;
  const auto found = std::ranges::find(names, to_lower(trim(*value)));
  if (found == names.end()) refuse(key, fmt::format("is '{}'. Use one of: {}", *value, join(names, ", ")));
  return found - names.begin();
}

std::string Section::place(std::string_view key) const {
  const Setting* child = map_->find(key);
  return fmt::format("{}: {}", (child != nullptr ? child : map_)->origin, full_name(key));
}

void Section::refuse(std::string_view key, const std::string& complaint) const {
  reject("{} {}", place(key), complaint);
}

std::string Section::full_name(std::string_view key) const {
  return name_.empty() ? std::string(key) : fmt::format("{}.{}", name_, key);
}

}  // namespace bert
