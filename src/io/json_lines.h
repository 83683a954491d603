// Takes the text out of one line of a JSON Lines corpus.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace bert {

// Gives `text` the string under `field` in one line's object; null gives no text. Returns what is wrong with the
// line and its remedy, or nothing.
std::string read_json_field(std::string_view line, const std::string& field, std::string& text);

// Removes and counts the escapes of half a surrogate pair, which cutting a text inside an emoji leaves. JSON's grammar
// allows them, but the parser does not.
int64_t remove_half_pairs(std::string& line);

}  // namespace bert
