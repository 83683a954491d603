// Recognises text files that hold tables, markup or JSON, whose syntax a model would otherwise learn as words.
#pragma once

#include <optional>
#include <string_view>

namespace bert {

struct NotProse {
  std::string_view what;  // such as "a table"
  std::string_view remedy;
};

constexpr NotProse kTable = {"a table (CSV or TSV)", "Drop --layout, and name the text's column with --text-field"};
constexpr NotProse kJsonLines = {"JSON Lines", "Drop --layout, and name the text's key with --text-field"};

// Whether the first line starts a JSON object.
bool starts_as_json_lines(std::string_view start);

// These two judge by a file's first lines.
bool is_markup(std::string_view start);
std::optional<NotProse> recognise_not_prose(std::string_view start);

}  // namespace bert
