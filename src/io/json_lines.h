// Reads lines of JSON Lines data as programs really write them.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace bert {

// Removes and counts the escapes of half a surrogate pair, which cutting a text inside an emoji leaves. JSON's grammar
// allows them, but the parser does not.
int64_t remove_half_pairs(std::string& line);

// Python writes NaN, Infinity and -Infinity, which JSON lacks. Each becomes null.
std::string with_null_for_nan(std::string_view json);

// Makes strings of the numbers that are an object's own values. Parsing would turn 1.10 into 1.1, and round a long id.
std::string with_numbers_quoted(std::string_view object);

// Takes NaN as null. The result is_discarded() if the line is not valid, or is nested too deep.
nlohmann::json parse_json_line(std::string_view line);
// Why a line that could not be parsed as one object is not, and the remedy.
std::string json_line_fault(std::string_view line);

}  // namespace bert
