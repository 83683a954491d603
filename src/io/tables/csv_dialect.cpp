#include "io/tables/csv_dialect.h"

#include <algorithm>

#include "core/log.h"
#include "io/file_kinds.h"

namespace bert {
namespace {

const ByteSet kLineEnds("\r\n");

std::string_view line_around(TextWindow& text, size_t index) {
  const size_t end = text.find_any(kLineEnds, index);
  const std::string_view start = text.view().substr(0, end);
  return start.substr(start.find_last_of("\r\n") + 1);
}

// The first that has more than separators.
std::string_view first_line(TextWindow& text) { return line_around(text, text.skip(ByteSet(",;\t \r\n"), 0)); }

// A tab wins, and otherwise the commoner of ; and a comma. Only a file of one column is judged by its name.
char find_separator(std::string_view line, const Path& path) {
  std::string outside_quotes;
  bool is_quoted = false;
  for (const char letter : line) {
    is_quoted ^= letter == '"';
    if (!is_quoted) outside_quotes += letter;
  }
  // A quote that the line does not close may be plain text.
  if ((is_quoted ? line : std::string_view(outside_quotes)).find('\t') != std::string::npos) return '\t';
  if (outside_quotes.find_first_of(",;") == std::string::npos && content_extension(path) == ".tsv") return '\t';
  return std::ranges::count(outside_quotes, ';') > std::ranges::count(outside_quotes, ',') ? ';' : ',';
}

// What the double quotes of a TSV look like.
struct QuoteSurvey {
  bool are_around_fields = true;
  bool has_quoted_cell = false;  // one that is quoted for its tabs or line ends
  // Two stray quotes may happen to open one field and close another. The lines that hold them are then whole rows as
  // they stand, which is not so where a spreadsheet has quoted a cell.
  std::optional<int64_t> first_stray_line;
};

QuoteSurvey survey_quotes(TextWindow& text, int64_t tabs) {
  const ByteSet marks("\"\r\n");
  const auto is_boundary = [](int byte) {
    return byte == TextWindow::kEnd || byte == '\t' || byte == '\r' || byte == '\n';
  };
  const auto is_whole_row = [&](size_t index) { return std::ranges::count(line_around(text, index), '\t') == tabs; };
  QuoteSurvey survey;
  for (size_t from = 0, open = 0; text.at(open = text.find_any(marks, from)) != TextWindow::kEnd;) {
    if (text.at(open) != '"') {
      text.drop(after_line_end(text, open));
      from = 0;
      continue;
    }
    const bool opens_field = open == 0 || is_boundary(text.at(open - 1));
    const std::optional<size_t> end = end_of_quoted(text, open);
    // A file that was cut inside its last quoted cell must be refused, and not read in another way.
    if (opens_field && !end && survey.has_quoted_cell) break;
    if (!opens_field || !end || !is_boundary(text.at(*end))) return {.are_around_fields = false};
    from = *end;
    if (text.view().substr(open, *end - open).find_first_of("\t\r\n") == std::string_view::npos) continue;
    if (!is_whole_row(open) || !is_whole_row(*end - 1)) {
      survey.has_quoted_cell = true;
    } else if (!survey.first_stray_line) {
      survey.first_stray_line = text.line() + count_line_feeds(text.view().substr(0, open));
    }
  }
  return survey;
}

// A spreadsheet puts quotes only around whole fields. In any other TSV, such as GLUE's, quotes are plain text.
bool tsv_honours_quotes(TextWindow& text, const Path& path) {
  const int64_t tabs = std::ranges::count(first_line(text), '\t');
  const QuoteSurvey survey = survey_quotes(text, tabs);
  if (!survey.first_stray_line) return survey.are_around_fields;
  if (survey.has_quoted_cell || tabs == 0) {
    log::warn(
        "{} line {}: all up to the closing double quote is read as one field, though it looks like several. If the "
        "quotes are part of the text, save the file as CSV or JSON Lines",
        path.string(), *survey.first_stray_line);
    return true;
  }
  log::info("{}: double quotes are read as plain text, since the one on line {} would join several fields",
            path.string(), *survey.first_stray_line);
  return false;
}

}  // namespace

std::optional<size_t> end_of_quoted(TextWindow& text, size_t open) {
  for (size_t at = text.find('"', open + 1); text.at(at) == '"'; at = text.find('"', at + 2)) {
    if (text.at(at + 1) != '"') return at + 1;
  }
  return std::nullopt;
}

size_t after_line_end(TextWindow& text, size_t index) {
  constexpr size_t kMostReturns = 8;
  size_t end = index;
  while (text.at(end) == '\r' && end < index + kMostReturns) ++end;
  return (text.at(end) == '\n' ? end : index) + 1;
}

CsvDialect CsvDialect::of(const FilePart& file, const TableOptions& options) {
  TextWindow text(file, options.invalid_bytes());
  CsvDialect dialect;
  if (const std::string_view line = line_around(text, 0); line.starts_with("sep=") && line.size() == 5) {
    dialect.separator = line[4];
    dialect.preamble_bytes = after_line_end(text, line.size());
    text.drop(dialect.preamble_bytes);
  } else {
    dialect.separator = find_separator(first_line(text), file.path);
  }
  if (dialect.separator == '\t') dialect.honours_quotes = tsv_honours_quotes(text, file.path);
  return dialect;
}

}  // namespace bert
