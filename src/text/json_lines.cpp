#include "text/json_lines.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/text.h"

namespace bert {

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
