#include "corpus/text/not_prose.h"

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <vector>

#include "core/text.h"

namespace bert {
namespace {

constexpr NotProse kMarkup = {"HTML or XML",
                              "If a download saved an error page, download it again. Otherwise extract its text first, "
                              "as with trafilatura, or with WikiExtractor for a Wikipedia dump"};
constexpr NotProse kJsonDump = {
    "JSON that is not one object a line",
    "Without --layout, an array of objects is read too. Convert any other to JSON Lines, as with jq -c '.data[]'"};
constexpr NotProse kPythonDump = {"printed Python dictionaries", "Write each with json.dumps, one a line"};
constexpr NotProse kRichText = {"rich text (RTF)", "Save it as plain text"};

bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

std::optional<NotProse> recognise_dump(std::string_view text) {
  std::string opening(text.substr(0, 4096));
  std::erase_if(opening, [](unsigned char byte) { return byte <= ' '; });
  const size_t brackets = std::min(opening.find_first_not_of('['), opening.size());
  const std::string_view value = std::string_view(opening).substr(brackets);
  if (value.starts_with("{\"") || (brackets > 0 && value.starts_with('"') && contains(value, "\",\"")))
    return kJsonDump;
  if (value.starts_with("{'") && contains(value, "':")) return kPythonDump;
  if (opening.starts_with("{\\rtf")) return kRichText;
  return std::nullopt;
}

using Fields = std::vector<std::string_view>;

// Where the quoted field that starts the text ends, or 0 if none does. A quote inside one is doubled.
size_t quoted_size(std::string_view text) {
  size_t end = 0;
  while (end < text.size() && text[end] == '"') {
    const size_t closing = text.find('"', end + 1);
    if (closing == std::string_view::npos) return 0;
    end = closing + 1;
  }
  return end;
}

// The first rows. In prose a space follows each comma or semicolon, so such a one separates nothing.
std::vector<Fields> first_rows(std::string_view text, char separator, bool honours_quotes) {
  constexpr size_t kRows = 32;
  std::vector<Fields> rows;
  for (; !text.empty() && rows.size() < kRows; text = trim(text)) {
    Fields& fields = rows.emplace_back();
    for (bool is_last = false; !is_last;) {
      size_t end = honours_quotes ? quoted_size(text) : 0;
      const auto separates = [&] {
        return text[end] == separator && (separator == '\t' || !text.substr(end + 1).starts_with(' '));
      };
      while (end < text.size() && text[end] != '\n' && !separates()) ++end;
      fields.push_back(trim(text.substr(0, end)));
      is_last = end == text.size() || text[end] == '\n';
      text.remove_prefix(std::min(end + 1, text.size()));
    }
    // Tabs may trail a line of prose.
    if (separator == '\t' && std::ranges::count(fields, "") + 1 == std::ssize(fields)) fields.resize(1);
  }
  return rows;
}

// An id, a label, a date, an address, or anything in quotes.
bool is_value(std::string_view field) {
  return quoted_size(field) == field.size() ||
         std::ranges::all_of(field, [](unsigned char byte) { return byte > ' ' && byte <= '~'; });
}

bool is_header(const Fields& fields) {
  constexpr std::array<std::string_view, 5> kUsualNames = {"id", "text", "body", "content", "sentence"};
  const auto is_usual = [&](std::string_view field) {
    std::string name = to_lower(field);
    std::erase(name, '"');
    return std::ranges::count(kUsualNames, name) > 0;
  };
  return fields.size() > 1 && std::ranges::all_of(fields, is_value) && std::ranges::any_of(fields, is_usual);
}

// Most rows have the same number of fields, and unless tabs separate them, some column holds no prose.
bool is_table(std::vector<Fields> rows, char separator) {
  if (!rows.empty() && is_header(rows[0])) return true;
  std::map<size_t, size_t> rows_by_width;
  for (const Fields& fields : rows) ++rows_by_width[fields.size()];
  const auto usual = std::ranges::max_element(rows_by_width, {}, [](const auto& item) { return item.second; });
  if (rows.empty() || usual->first < 2 || usual->second < 3 || 4 * usual->second < 3 * rows.size()) return false;
  if (separator == '\t') return true;
  std::erase_if(rows, [&](const Fields& fields) { return fields.size() != usual->first; });
  for (size_t column = 0; column < usual->first; ++column) {
    if (std::ranges::all_of(rows, [&](const Fields& fields) { return is_value(fields[column]); }) &&
        std::ranges::any_of(rows, [&](const Fields& fields) { return !fields[column].empty(); })) {
      return true;
    }
  }
  return false;
}

}  // namespace

// Prose may start with a token such as <unk>, and Markdown with an anchor or a comment. So tags must be many.
bool is_markup(std::string_view start) {
  const std::string_view text = trim(start);
  if (!text.starts_with('<')) return false;
  const std::string opening = to_lower(text.substr(0, 16));
  for (const char* sure : {"<?xml", "<!doctype", "<html", "<mediawiki", "<doc ", "<doc>"}) {
    if (opening.starts_with(sure)) return true;
  }
  const std::vector<std::string_view> lines = split_lines(text);
  const auto tagged = std::ranges::count_if(lines, [](std::string_view line) { return trim(line).starts_with('<'); });
  const auto filled = std::ranges::count_if(lines, [](std::string_view line) { return !trim(line).empty(); });
  return contains(text, "</") && 2 * tagged > filled;
}

bool starts_as_json_lines(std::string_view start) {
  start = trim(start);
  start = start.substr(0, start.find('\n'));
  return start.starts_with('{') && trim(start.substr(1)).starts_with('"');
}

std::optional<NotProse> recognise_not_prose(std::string_view start) {
  start = trim(start);
  if (starts_as_json_lines(start)) return kJsonLines;
  if (is_markup(start)) return kMarkup;
  if (const std::optional<NotProse> dump = recognise_dump(start)) return dump;
  for (const char separator : {'\t', ',', ';', '|'}) {
    if (!contains(start, {&separator, 1})) continue;
    if (is_table(first_rows(start, separator, true), separator)) return kTable;
    // Many TSV files quote nothing, and then a field may start with a quote that never closes.
    if (separator == '\t' && is_table(first_rows(start, separator, false), separator)) return kTable;
  }
  return std::nullopt;
}

}  // namespace bert
