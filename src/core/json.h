// Reading and writing JSON, with errors that name the file.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "core/files.h"

namespace bert {

// Keeps keys in the order written. Look-up is linear, so large objects use nlohmann::json.
using Json = nlohmann::ordered_json;

// Copying, comparing and printing a value all recurse, so every reader checks this before it parses.
constexpr int kMaxJsonDepth = 256;
bool is_nested_too_deep(std::string_view json);
// The index after the string or comment that starts at `start`, or else `start` itself.
size_t skip_json_string_or_comment(std::string_view json, size_t start);

// The object in a JSON file. A syntax error names the file and the line.
nlohmann::json read_json_object(const Path& path);
nlohmann::json parse_json_object(const std::string& text, const Path& source);
// Does not throw: the result is_discarded() if the text is not valid JSON, or is nested too deep.
Json try_parse_json(std::string_view text);

// One line, or indented with a final line end. Bytes that are not UTF-8 become U+FFFD.
std::string json_line(const Json& value);
std::string json_document(const Json& value);

}  // namespace bert
