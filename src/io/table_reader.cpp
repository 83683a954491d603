#include "io/table_reader.h"

#include <algorithm>
#include <charconv>

#include "core/encoding.h"
#include "core/errors.h"
#include "core/json.h"
#include "core/log.h"
#include "core/text.h"
#include "io/json_lines.h"

namespace bert {
namespace {

constexpr int64_t kMaxFileBytes = int64_t{2} << 30;
constexpr size_t kNotFound = std::string_view::npos;

std::string_view line_at(std::string_view text, size_t start) {
  return text.substr(start, text.find('\n', start) - start);
}

std::string_view line_around(std::string_view text, size_t at) { return line_at(text, text.rfind('\n', at) + 1); }

// The first that has more than separators.
std::string_view first_line(std::string_view text) {
  const size_t first = text.find_first_not_of(",;\t \n");
  return first == kNotFound ? "" : line_around(text, first);
}

// A tab wins, and otherwise the commoner of ; and a comma. Only a file of one column is judged by its name.
char find_separator(std::string_view text, const Path& path) {
  std::string outside_quotes;
  bool is_quoted = false;
  for (const char letter : first_line(text)) {
    is_quoted ^= letter == '"';
    if (!is_quoted) outside_quotes += letter;
  }
  if (outside_quotes.find('\t') != kNotFound) return '\t';
  if (outside_quotes.find_first_of(",;") == kNotFound && to_lower(path.extension().string()) == ".tsv") return '\t';
  return std::ranges::count(outside_quotes, ';') > std::ranges::count(outside_quotes, ',') ? ';' : ',';
}

// The index after the quote that closes the one at `open`.
size_t end_of_quoted(std::string_view text, size_t open) {
  for (size_t at = text.find('"', open + 1); at != kNotFound; at = text.find('"', at + 2)) {
    if (at + 1 == text.size() || text[at + 1] != '"') return at + 1;
  }
  return kNotFound;
}

// A spreadsheet puts quotes only around whole fields. In any other TSV, such as GLUE's, quotes are plain text.
bool has_only_field_quotes(std::string_view text) {
  const auto is_boundary = [&](size_t at) { return at >= text.size() || text[at] == '\t' || text[at] == '\n'; };
  for (size_t open = text.find('"'); open != kNotFound;) {
    const size_t end = end_of_quoted(text, open);
    if (!is_boundary(open - 1) || end == kNotFound || !is_boundary(end)) return false;
    open = text.find('"', end);
  }
  return true;
}

void refuse_json_array(const std::string& text, const Path& path) {
  if (trim(text).starts_with("[") && trim(trim(text).substr(1)).starts_with('{')) {
    reject("{} is one JSON array. Save it as JSON Lines, with an object on each line", path.string());
  }
}

std::optional<std::string> as_field(const Json& value) {
  if (value.is_null()) return std::nullopt;
  return value.is_string() ? value.get<std::string>() : value.dump();
}

}  // namespace

TableReader::TableReader(const Path& path) : path_(path), text_(read_text(path, kMaxFileBytes)) {
  std::ranges::replace(text_, '\r', '\n');  // Excel for Mac ends rows with CR, and a cell's own lines with LF
  refuse_json_array(text_, path);
  if (text_.starts_with("sep=") && line_at(text_, 0).size() == 5) {  // Excel's way to name the separator
    separator_ = text_[4];
    text_.erase(0, 5);
  } else if (!trim(text_).starts_with('{')) {
    separator_ = find_separator(text_, path);
  }
  if (separator_ == '\t') judge_tsv_quotes();
  end_of_content_ = text_.find_last_not_of(std::string{separator_, ' ', '\t', '\n'}) + 1;
  Row first;
  std::vector<std::string> names;
  if (!(separator_ == 0 ? next_object(first) : next_fields(names))) {
    reject("{} has no rows. Give a TSV, CSV or JSON Lines file of texts and labels", path.string());
  }
  if (separator_ != 0) columns_ = std::move(names);
  for (std::string& name : columns_) name = std::string(trim(name));
  if (separator_ == 0) rewind();
}

// Two stray quotes may happen to open one field and close another. The lines that hold them are then whole rows as they
// stand, which is not so where a spreadsheet has quoted a cell for its tabs or line ends.
void TableReader::judge_tsv_quotes() {
  honours_quotes_ = has_only_field_quotes(text_);
  if (!honours_quotes_) return;
  const std::string_view text = text_;
  const auto tabs = std::ranges::count(first_line(text), '\t');
  const auto is_whole_row = [&](size_t at) { return std::ranges::count(line_around(text, at), '\t') == tabs; };
  size_t first_stray = kNotFound;
  bool has_quoted_cell = false;
  for (size_t open = text.find('"'), end = 0; open != kNotFound; open = text.find('"', end)) {
    end = end_of_quoted(text, open);
    if (text.substr(open, end - open).find_first_of("\t\n") == kNotFound) continue;
    if (is_whole_row(open) && is_whole_row(end - 1)) {
      first_stray = std::min(first_stray, open);
    } else {
      has_quoted_cell = true;
    }
  }
  if (first_stray == kNotFound) return;
  honours_quotes_ = has_quoted_cell || tabs == 0;
  const auto line = 1 + std::ranges::count(text.substr(0, first_stray), '\n');
  if (honours_quotes_) {
    log::warn(
        "{} line {}: all up to the closing double quote is read as one field, though it looks like several. If the "
        "quotes are part of the text, save the file as CSV or JSON Lines",
        path_.string(), line);
  } else {
    log::info("{}: double quotes are read as plain text, since the one on line {} would join several fields",
              path_.string(), line);
  }
}

void TableReader::rewind() {
  position_ = 0;
  line_ = 1;
  has_begun_ = false;
}

void TableReader::use_no_header() {
  if (separator_ == 0) return;
  rewind();
  for (size_t i = 0; i < columns_.size(); ++i) columns_[i] = std::to_string(i + 1);
}

std::optional<size_t> TableReader::find_column(const std::string& name) const {
  auto found = std::ranges::find(columns_, name);
  if (found == columns_.end()) found = std::ranges::find(columns_, to_lower(name), to_lower);
  if (found != columns_.end()) return found - columns_.begin();
  size_t number = 0;
  const bool is_number =
      std::from_chars(name.data(), name.data() + name.size(), number).ptr == name.data() + name.size();
  if (is_number && number >= 1 && number <= columns_.size()) return number - 1;
  return std::nullopt;
}

std::string TableReader::place() const { return fmt::format("{} line {}", path_.string(), row_line_); }

bool TableReader::next(Row& row) {
  if (separator_ == 0) return next_object(row);
  std::vector<std::string> fields;
  if (!next_fields(fields)) return false;
  while (fields.size() > columns_.size() && trim(fields.back()).empty()) fields.pop_back();
  if (fields.size() > columns_.size()) {
    reject("{} has {} fields, and the first row has {}. Put a field that holds the separator in double quotes", place(),
           fields.size(), columns_.size());
  }
  row.assign(columns_.size(), std::nullopt);
  std::ranges::move(fields, row.begin());
  return true;
}

bool TableReader::next_fields(std::vector<std::string>& fields) {
  const std::string ends = {separator_, '\n'};
  while (position_ < end_of_content_) {
    fields.clear();
    row_line_ = line_++;
    do {
      // People who type a CSV put a space after each comma.
      const size_t start = std::min(text_.find_first_not_of(' ', position_), text_.size());
      if (honours_quotes_ && text_[start] == '"') {
        position_ = start;
        fields.push_back(quoted_field());
      } else {
        const size_t end = std::min(text_.find_first_of(ends, position_), text_.size());
        fields.push_back(text_.substr(position_, end - position_));
        position_ = end;
      }
    } while (text_[position_++] == separator_);
    has_begun_ |= std::ranges::any_of(fields, [](const std::string& field) { return !trim(field).empty(); });
    const bool is_empty_line = fields.size() == 1 && trim(fields[0]).empty();
    if (has_begun_ && (!is_empty_line || columns_.size() == 1)) return true;
  }
  return false;
}

std::string TableReader::quoted_field() {
  const size_t end = end_of_quoted(text_, position_);
  const size_t after = std::min(text_.find_first_not_of(' ', end), text_.size());
  if (end == kNotFound || (after < text_.size() && text_[after] != separator_ && text_[after] != '\n')) {
    reject("{}: a field opens with a double quote and does not end with one. Write a quote inside a field twice",
           place());
  }
  std::string field;
  for (size_t at = position_ + 1; at + 1 < end; at += text_[at] == '"' ? 2 : 1) field += text_[at];
  line_ += std::ranges::count(field, '\n');
  position_ = after;
  return field;
}

bool TableReader::next_object(Row& row) {
  while (position_ < text_.size()) {
    const std::string_view line = line_at(text_, position_);
    position_ += line.size() + 1;
    row_line_ = line_++;
    if (trim(line).empty()) continue;
    const Json object = try_parse_json(with_numbers_quoted(with_null_for_nan(line)));
    if (!object.is_object()) reject("{} is not a JSON object: {}", place(), json_line_fault(line));
    if (columns_.empty()) {
      for (const auto& item : object.items()) columns_.push_back(item.key());
    }
    row.clear();
    for (const std::string& key : columns_) row.push_back(as_field(object.value(key, Json())));
    return true;
  }
  return false;
}

}  // namespace bert
