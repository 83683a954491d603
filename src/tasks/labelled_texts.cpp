#include "tasks/labelled_texts.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <iterator>
#include <span>

#include "core/errors.h"
#include "core/log.h"
#include "core/progress.h"
#include "core/text.h"
#include "io/tables/table_reader.h"
#include "tasks/label_spelling.h"

namespace bert {
namespace {

using Names = std::vector<std::string>;

constexpr int64_t kMaxTableBytes = int64_t{2} << 30;

const std::vector<Names> kUsualTexts = {{"sentence1", "sentence2"},
                                        {"question1", "question2"},
                                        {"question", "sentence"},
                                        {"#1 String", "#2 String"},
                                        {"premise", "hypothesis"},
                                        {"text_a", "text_b"},
                                        {"text1", "text2"},
                                        {"sentence"},
                                        {"text"}};
const std::vector<Names> kUsualLabels = {{"gold_label"}, {"label"}, {"is_duplicate"}, {"Quality"}, {"score"}};

// The one GLUE task with no header: a source, the label, the author's mark and the sentence.
bool looks_like_cola(const std::vector<Column>& first_row) {
  return first_row.size() == 4 && is_any_of(first_row[1].name, {"0", "1"}) && first_row[2].name.size() <= 2;
}

std::vector<size_t> find_columns(const TableReader& table, const Names& chosen, const std::vector<Names>& usual,
                                 const char* key) {
  for (const Names& names : chosen.empty() ? usual : std::vector<Names>(1, chosen)) {
    std::vector<size_t> found;
    for (const std::string& name : names) {
      if (const auto column = table.find_column(name)) found.push_back(*column);
    }
    if (found.size() == names.size()) return found;
  }
  const auto missing = std::ranges::find_if(chosen, [&](const std::string& name) { return !table.find_column(name); });
  reject("{} has no column {}. Its columns are: {}. Set {} by name or by number{}", table.path().string(),
         chosen.empty() ? fmt::format("that looks like the {}", key) : fmt::format("'{}'", *missing),
         table.list_columns(), key,
         table.format() == TableFormat::delimited
             ? ". Remove any title above the header, or if there is no header, set header: false"
             : "");
}

bool is_total_word(std::string_view field) {
  static const Names words = {"total", "totals", "total:", "grand total", "sum"};
  field = trim(field);
  return field.size() < 12 && std::ranges::count(words, to_lower(field)) > 0;
}

std::unique_ptr<TableReader> open_labelled_table(const Path& path, ColumnChoice& choice) {
  const FilePart file = whole_file(path, kMaxTableBytes);
  const TableFormat format = table_format_of(file);
  std::unique_ptr<TableReader> table = TableReader::open(file, format);
  if (table->columns().empty()) reject("{} has no rows. Give a table of texts and labels", path.string());
  if (choice.has_header != true && choice.texts.empty() && looks_like_cola(table->columns())) {
    choice = {{"4"}, choice.label.value_or("2"), false};
  }
  return choice.has_header == false ? TableReader::open(file, format, {.has_header = false}) : std::move(table);
}

// A spreadsheet makes a number of a text such as 1984. Anywhere else, a column's type is meant.
std::string text_in(const TableReader& table, const Cell& cell, size_t column) {
  if (is_binary(table.format()) && cell.has_value() && cell.kind != Cell::Kind::text) {
    reject("{}: the column '{}' holds no text. Set text_columns to one that does. Its columns are: {}", table.place(),
           table.columns()[column].name, table.list_columns());
  }
  return spelling_of(cell).value_or("");
}

ClassNames class_names_of(const Column& column, const TaskFile& file) {
  const auto in_readme = file.class_names.find(column.name);
  Names names =
      column.class_names.empty() && in_readme != file.class_names.end() ? in_readme->second : column.class_names;
  for (std::string& name : names) name = std::string(trim(name));
  return names.size() < 2 ? nullptr : std::make_shared<const Names>(std::move(names));
}

// A negative number marks a row that has no label, and keeps a spelling that no class has.
void name_class(LabelledText& row) {
  int64_t number = 0;
  const char* end = row.label.data() + row.label.size();
  if (row.label.empty() || std::from_chars(row.label.data(), end, number).ptr != end) {
    number = std::ranges::find(*row.class_names, row.label) - row.class_names->begin();  // a CSV may have the name
    if (number == std::ssize(*row.class_names)) return;
  }
  if (number >= std::ssize(*row.class_names)) {
    reject("{} has the label {}, and its metadata names only {} classes. Correct one of them", row.place, number,
           row.class_names->size());
  }
  if (number >= 0) row.class_number = number;
  row.label = number >= 0 ? (*row.class_names)[number] : std::ranges::count(*row.class_names, "-1") > 0 ? "-100" : "-1";
}

LabelledTexts read_labelled_file(const TaskFile& file, ColumnChoice choice) {
  const Path& path = file.path;
  const std::unique_ptr<TableReader> table = open_labelled_table(path, choice);
  std::vector<size_t> columns = find_columns(*table, choice.texts, kUsualTexts, "text_columns");
  const size_t texts = columns.size();
  const bool has_label = choice.label != ColumnChoice::kNoLabels;
  if (has_label) {
    columns.push_back(
        find_columns(*table, choice.label ? Names{*choice.label} : Names{}, kUsualLabels, "label_column")[0]);
  }
  const ClassNames class_names = has_label ? class_names_of(table->columns()[columns.back()], file) : nullptr;
  // People add totals and gaps to a text file, and any of its columns may show them.
  const bool may_be_edited = !is_binary(table->format());
  for (size_t column = 0; may_be_edited && column < table->columns().size(); ++column) columns.push_back(column);
  table->select(columns);

  LabelledTexts rows;
  int64_t bytes = 0;
  const auto is_empty = [](const Cell& cell) { return trim(cell.text).empty(); };
  for (TableRow row; table->next(row); progress::tick()) {
    // Among labelled rows, one with nothing in it is only a gap. Without labels it is how an empty text looks.
    if (has_label && table->format() == TableFormat::delimited && std::ranges::all_of(row, is_empty)) continue;
    LabelledText& example = rows.emplace_back(LabelledText{
        .first = text_in(*table, row[0], columns[0]), .place = table->place(), .class_names = class_names});
    if (texts == 2) example.second = text_in(*table, row[1], columns[1]);
    if (has_label) example.label = trim(spelling_of(row[texts]).value_or(""));
    if (class_names) name_class(example);
    example.has_text_fields = row[0].has_value() && row[texts - 1].has_value();
    example.has_total_word =
        may_be_edited && std::ranges::any_of(row, [](const Cell& cell) { return is_total_word(cell.text); });
    // A compressed file may hold any amount.
    bytes += std::ssize(row[0].text) + (texts == 2 ? std::ssize(row[1].text) : 0) + std::ssize(example.label) + 1;
    if (bytes > kMaxTableBytes) refuse_size(path, kMaxTableBytes);
  }
  if (rows.empty()) reject("{} has a header and no rows. Add some", path.string());
  return rows;
}

// In any language, a total is the sum of the labels above it, and larger than each.
bool is_sum_of(const std::string& label, std::span<const LabelledText> rows) {
  const std::optional<double> total = label_as_number(label);
  if (!total || rows.size() < 10) return false;
  double sum = 0;
  for (const LabelledText& row : rows) {
    const double value = label_as_number(row.label).value_or(0);
    if (value >= *total) return false;
    sum += value;
  }
  return std::abs(sum - *total) <= 1e-6 * *total;
}

bool ends_with_totals(const LabelledTexts& rows) {
  constexpr size_t kLongestCaption = 24;
  const LabelledText& last = rows.back();
  const auto above = std::span(rows).first(rows.size() - 1);
  if (above.empty() || last.first.size() + last.second.value_or("").size() > kLongestCaption) return false;
  if (!last.label.empty() && std::ranges::count(above, last.label, &LabelledText::label) > 0) return false;
  return last.has_total_word || is_sum_of(last.label, above);
}

void leave_out_totals(LabelledTexts& rows) {
  if (rows.back().class_names || !ends_with_totals(rows)) return;
  const LabelledText& last = rows.back();
  log::warn("{} {}looks like a row of totals. It was left out. If it is an example, move it up", last.place,
            last.label.empty() ? "" : fmt::format("is the only row with the label '{}', and ", last.label));
  rows.pop_back();
}

// A few such rows are in GLUE's own files. More suggest that the columns are wrong.
void check_incomplete_rows(const LabelledTexts& rows, IncompleteRows allowed) {
  const auto complete = std::ranges::count_if(rows, &LabelledText::is_complete);
  const int64_t incomplete = std::ssize(rows) - complete;
  if (incomplete == 0) return;
  const std::string& place = std::ranges::find_if_not(rows, &LabelledText::is_complete)->place;
  if (complete == 0 || (allowed == IncompleteRows::few && 100 * incomplete > complete)) {
    reject("{} lacks its text or its label, as {} rows do in all. Fill them in, or remove them{}", place, incomplete,
           complete == 0 ? ". To predict for a file without labels, set label_column=none" : "");
  }
  log::warn("skipped {} rows that lack a text or a label, first {}", incomplete, place);
}

void check_rows_without_text(const LabelledTexts& rows) {
  const int64_t empty = std::ssize(rows) - std::ranges::count_if(rows, &LabelledText::has_text);
  if (empty == 0) return;
  const std::string& place = std::ranges::find_if_not(rows, &LabelledText::has_text)->place;
  if (empty == std::ssize(rows)) reject("{} lacks its text, as all rows do. Check text_columns", place);
  log::warn("the prediction is null for {} without a text, first {}", counted(empty, "row"), place);
}

}  // namespace

bool LabelledText::has_text() const { return !trim(first).empty() && (!second || !trim(*second).empty()); }

std::vector<LabelledTexts> read_labelled_files(const std::vector<TaskFile>& files, const ColumnChoice& choice) {
  std::vector<LabelledTexts> read;
  read.reserve(files.size());
  for (const TaskFile& file : files) read.push_back(read_labelled_file(file, choice));
  return read;
}

LabelledTexts check_rows(std::vector<LabelledTexts> files, IncompleteRows allowed) {
  LabelledTexts all;
  for (LabelledTexts& rows : files) {
    if (allowed != IncompleteRows::unlabelled) {
      leave_out_totals(rows);
      check_incomplete_rows(rows, allowed);
    } else {
      check_rows_without_text(rows);
    }
    std::ranges::move(rows, std::back_inserter(all));
  }
  return all;
}

}  // namespace bert
