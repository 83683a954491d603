#include "io/json_lines.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "core/json.h"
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

// Copies JSON, with each value that is not in quotes or brackets replaced by respell(value, depth).
template <class Respell>
std::string respell_bare_values(std::string_view json, const Respell& respell) {
  std::string result;
  result.reserve(json.size());
  int64_t depth = 0;
  for (size_t at = 0; at < json.size();) {
    size_t end = std::min(json.find_first_of("{}[],:\"/ \t\r\n", at), json.size());
    if (end > at) {
      result += respell(json.substr(at, end - at), depth);
    } else {
      if (json[at] == '[' || json[at] == '{') ++depth;
      if (json[at] == ']' || json[at] == '}') --depth;
      end = std::max(at + 1, skip_json_string_or_comment(json, at));
      result += json.substr(at, end - at);
    }
    at = end;
  }
  return result;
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

std::string with_null_for_nan(std::string_view json) {
  const auto holds = [&](const char* word) { return json.find(word) != std::string_view::npos; };
  if (!holds("NaN") && !holds("Infinity")) return std::string(json);
  return respell_bare_values(json, [](std::string_view value, int64_t /*depth*/) {
    return value == "NaN" || value == "Infinity" || value == "-Infinity" ? "null" : value;
  });
}

std::string with_numbers_quoted(std::string_view object) {
  return respell_bare_values(object, [](std::string_view value, int64_t depth) {
    const bool is_number = value.find_first_not_of("0123456789+-.eE") == std::string_view::npos;
    return depth == 1 && is_number ? fmt::format("\"{}\"", value) : std::string(value);
  });
}

nlohmann::json parse_json_line(std::string_view line) {
  if (is_nested_too_deep(line)) return nlohmann::json::value_t::discarded;
  nlohmann::json value = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (value.is_discarded()) value = nlohmann::json::parse(with_null_for_nan(line), nullptr, /*allow_exceptions=*/false);
  return value;
}

std::string json_line_fault(std::string_view line) {
  constexpr const char* kRemedy =
      "Each line must be one whole object: correct it, or convert an array with jq -c '.[]'";
  if (is_nested_too_deep(line)) {
    return fmt::format("it is nested over {} levels deep, the limit for JSON. Remove that field", kMaxJsonDepth);
  }
  try {
    return fmt::format("it is a JSON {}. {}", nlohmann::json::parse(with_null_for_nan(line)).type_name(), kRemedy);
  } catch (const nlohmann::json::parse_error& error) {
    return fmt::format("it is not valid JSON, at byte {}. {}", error.byte, kRemedy);
  } catch (const nlohmann::json::out_of_range&) {
    return "it holds a number too large for JSON. Correct it";
  }
}

}  // namespace bert
