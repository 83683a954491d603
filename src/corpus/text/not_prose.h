// Recognises text files that hold tables, markup or JSON, whose syntax a model would otherwise learn as words.
#pragma once

#include <optional>
#include <string_view>

namespace bert {

struct NotProse {
  const char* what;  // such as "a table"
  const char* remedy;
};

constexpr NotProse kTable = {"a table (CSV or TSV)",
                             "Tables are not read as a corpus: export the text's column as JSON Lines, as with pandas' "
                             "to_json(orient='records', lines=True), and name it with --text-field"};
constexpr NotProse kJsonLines = {"JSON Lines", "Drop --layout, and name the text's key with --text-field"};

// Whether the first line starts a JSON object.
bool starts_as_json_lines(std::string_view start);

// Judges by a file's first lines.
std::optional<NotProse> recognise_not_prose(std::string_view start);

}  // namespace bert
