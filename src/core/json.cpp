#include "core/json.h"

#include "core/encoding.h"
#include "core/errors.h"

namespace bert {

nlohmann::json read_json_object(const Path& path) { return parse_json_object(read_text(path, 256 << 20), path); }

nlohmann::json parse_json_object(const std::string& text, const Path& source) {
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

std::string json_line(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string json_document(const Json& value) {
  return value.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace bert
