#include "io/json_lines.h"

#include <fmt/format.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "core/text.h"

namespace bert {
namespace {

constexpr size_t kEscapeBytes = 6;
constexpr unsigned kFirstHalves = 0xD800;
constexpr unsigned kSecondHalves = 0xDC00;

// Whether `text` starts with a \u escape of one of the 1024 `halves`.
bool starts_with_half(std::string_view text, unsigned halves) {
  unsigned code = 0;
  if (text.size() < kEscapeBytes || !text.starts_with("\\u")) return false;
  std::from_chars(text.data() + 2, text.data() + kEscapeBytes, code, 16);
  return (code & ~0x3FFU) == halves;
}

}  // namespace

int64_t remove_half_pairs(std::string& line) {
  std::string kept;
  for (std::string_view rest = line; !rest.empty();) {
    const bool is_first = starts_with_half(rest, kFirstHalves);
    const bool is_pair = is_first && starts_with_half(rest.substr(kEscapeBytes), kSecondHalves);
    if (!is_pair && (is_first || starts_with_half(rest, kSecondHalves))) {
      rest.remove_prefix(kEscapeBytes);
      continue;
    }
    // An escaped backslash starts no escape.
    const std::string_view whole = rest.substr(0, is_pair ? 2 * kEscapeBytes : rest[0] == '\\' ? 2 : 1);
    kept += whole;
    rest.remove_prefix(whole.size());
  }
  line.swap(kept);
  return static_cast<int64_t>((kept.size() - line.size()) / kEscapeBytes);
}

std::string read_json_field(std::string_view line, const std::string& field, std::string& text) {
  constexpr const char* kRemedy =
      "Each line must be one whole object: correct it, or convert an array with jq -c '.[]'";
  nlohmann::json object;
  try {
    object = nlohmann::json::parse(line.data(), line.data() + line.size());
  } catch (const nlohmann::json::parse_error& error) {
    return fmt::format("it is not valid JSON, at byte {}. {}", error.byte, kRemedy);
  } catch (const nlohmann::json::out_of_range&) {
    return "it holds a number too large for JSON. Correct it";
  }
  if (!object.is_object()) return fmt::format("it is a JSON {}. {}", object.type_name(), kRemedy);
  const auto value = object.find(field);
  if (value == object.end()) {
    std::vector<std::string> keys;
    for (const auto& item : object.items()) keys.push_back(item.key());
    return fmt::format("it has no field '{}'. Name the right one with --text-field; it has: {}", field,
                       join(keys, ", ").substr(0, 200));
  }
  if (!value->is_string() && !value->is_null()) {
    return fmt::format("its field '{}' holds a JSON {}. Name one that holds a string with --text-field", field,
                       value->type_name());
  }
  text = value->is_null() ? "" : std::move(value->get_ref<std::string&>());
  return "";
}

}  // namespace bert
