#pragma once

#include <string>
#include <string_view>

namespace bert {

// Gives `text` the string under `field` in one line's object; null gives no text. Returns what is wrong with the
// line and its remedy, or nothing.
std::string read_json_field(std::string_view line, const std::string& field, std::string& text);

}  // namespace bert
