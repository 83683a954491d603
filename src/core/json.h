// Reading and writing JSON, with errors that name the file.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "core/files.h"

namespace bert {

// Keeps keys in the order written. Look-up is linear, so large objects use nlohmann::json.
using Json = nlohmann::ordered_json;

// The object in a JSON file. A syntax error names the file and the line.
nlohmann::json read_json_object(const Path& path);
nlohmann::json parse_json_object(const std::string& text, const Path& source);

// One line, or indented with a final line end. Bytes that are not UTF-8 become U+FFFD.
std::string json_line(const Json& value);
std::string json_document(const Json& value);

}  // namespace bert
