#include "core/json.h"

#include <algorithm>

#include "core/encoding.h"
#include "core/errors.h"

namespace bert {

size_t skip_json_string_or_comment(std::string_view json, size_t start) {
  if (json[start] == '"') {
    for (size_t at = json.find('"', start + 1); at != std::string_view::npos; at = json.find('"', at + 1)) {
      const size_t backslashes = at - 1 - json.find_last_not_of('\\', at - 1);
      if (backslashes % 2 == 0) return at + 1;
    }
    return json.size();
  }
  const std::string_view opening = json.substr(start, 2);
  if (opening == "//") return std::min(json.find_first_of("\r\n", start), json.size());
  if (opening == "/*") return std::min(json.find("*/", start + 2), json.size() - 2) + 2;
  return start;
}

bool is_nested_too_deep(std::string_view json) {
  int64_t depth = 0;
  for (size_t at = 0; at < json.size(); at = std::max(at + 1, skip_json_string_or_comment(json, at))) {
    if (json[at] == '[' || json[at] == '{') ++depth;
    if (json[at] == ']' || json[at] == '}') --depth;
    if (depth > kMaxJsonDepth) return true;
  }
  return false;
}

nlohmann::json read_json_object(const Path& path) { return parse_json_object(read_text(path, 256 << 20), path); }

nlohmann::json parse_json_object(const std::string& text, const Path& source) {
  if (is_nested_too_deep(text)) {
    reject("{} is nested over {} levels deep, the limit for JSON. Check that it is the right file", source.string(),
           kMaxJsonDepth);
  }
  nlohmann::json value;
  try {
    value = nlohmann::json::parse(text, nullptr, true, /*ignore_comments=*/true);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view reason = error.what();  // starts with the library's own "[json.exception...] "
    reject("{} is not valid JSON: {}. Correct it, or copy it again", source.string(),
           reason.substr(reason.find("] ") + 2, 300));
  }
  if (!value.is_object()) reject("{} must hold one JSON object, in braces. Check the path", source.string());
  return value;
}

Json try_parse_json(std::string_view text) {
  if (is_nested_too_deep(text)) return Json::value_t::discarded;
  return Json::parse(text, nullptr, /*allow_exceptions=*/false);
}

std::string json_line(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string json_document(const Json& value) {
  return value.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace bert
