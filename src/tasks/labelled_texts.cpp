#include "tasks/labelled_texts.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <span>

#include "core/errors.h"
#include "core/log.h"
#include "core/progress.h"
#include "core/text.h"
#include "tasks/label_spelling.h"

namespace bert {
namespace {

const std::vector<Names> kUsualTexts = {{"sentence1", "sentence2"},
                                        {"question1", "question2"},
                                        {"question", "sentence"},
                                        {"#1 String", "#2 String"},
                                        {"premise", "hypothesis"},
                                        {"text_a", "text_b"},
                                        {"text1", "text2"},
                                        {"sentence"},
                                        {"text"},
                                        {"comment_text"}};
const std::vector<Names> kUsualLabels = {{"gold_label"}, {"label"}, {"is_duplicate"}, {"Quality"}, {"score"}};

// The one GLUE task with no header: a source, the label, the author's mark and the sentence.
bool looks_like_cola(const std::vector<Column>& first_row) {
  return first_row.size() == 4 && is_any_of(first_row[1].name, {"0", "1"}) && first_row[2].name.size() <= 2;
}

bool is_total_word(std::string_view field) {
  static const Names words = {"total", "totals", "total:", "grand total", "sum"};
  field = trim(field);
  return field.size() < 12 && std::ranges::count(words, to_lower(field)) > 0;
}

std::unique_ptr<TableReader> open_labelled_table(const Path& path, ColumnChoice& choice) {
  const FilePart file = whole_file(path, kMaxTableBytes);
  std::unique_ptr<TableReader> table = open_task_table(file, /*has_header=*/true);
  if (choice.has_header != true && choice.texts.empty() && looks_like_cola(table->columns())) {
    choice = {{"4"}, choice.label.value_or("2"), false};
  }
  return choice.has_header == false ? open_task_table(file, /*has_header=*/false) : std::move(table);
}

// A spreadsheet makes a number of a text such as 1984. Anywhere else, a column's type is meant.
std::string text_in(const TableReader& table, const Cell& cell, size_t column) {
  if (is_binary(table.format()) && cell.has_value() && cell.kind != Cell::Kind::text) {
    reject("{}: the column '{}' holds no text. Set text_columns to one that does. Its columns are: {}", table.place(),
           table.columns()[column].name, table.list_columns());
  }
  return spelling_of(cell).value_or("");
}

// A negative number marks a row that has no label, and keeps a spelling that no class has.
void name_class(LabelledText& row) {
  const Names& names = *row.class_names;
  const std::optional<int64_t> written = whole_number_in(row.label);
  const int64_t number =
      written ? *written : std::ranges::find(names, row.label) - names.begin();  // as a CSV may have it
  if (!written && number == std::ssize(names)) return;
  if (number >= 0) row.class_number = number;
  row.label = number >= 0                           ? name_of_class(number, names, row.place)
              : std::ranges::count(names, "-1") > 0 ? "-100"
                                                    : "-1";
}

LabelledTexts read_labelled_file(const TaskFile& file, ColumnChoice choice) {
  const std::unique_ptr<TableReader> table = open_labelled_table(file.path, choice);
  const std::vector<size_t> texts = find_text_columns(*table, choice);
  if (!choice.has_labels()) return read_rows(*table, texts);
  const size_t column = find_label_column(*table, choice, kUsualLabels);
  const ClassNames class_names = class_names_of(table->columns()[column], file);
  return read_rows(*table, texts, {column}, [&](std::span<const Cell> cells, LabelledText& row) {
    row.label = trim(spelling_of(cells[0]).value_or(""));
    row.class_names = class_names;
    if (class_names) name_class(row);
  });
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

std::vector<size_t> find_text_columns(const TableReader& table, const ColumnChoice& choice) {
  return find_columns(table, choice.texts, kUsualTexts, "text_columns");
}

LabelledTexts read_rows(TableReader& table, const std::vector<size_t>& texts, const std::vector<size_t>& labels,
                        const LabelReader& read_label) {
  std::vector<size_t> columns = texts;
  columns.insert(columns.end(), labels.begin(), labels.end());
  // People add totals and gaps to a text file, and any of its columns may show them.
  const bool may_be_edited = !is_binary(table.format());
  for (size_t column = 0; may_be_edited && column < table.columns().size(); ++column) columns.push_back(column);
  table.select(columns);

  LabelledTexts rows;
  int64_t bytes = 0;
  for (TableRow row; table.next(row); progress::tick()) {
    // Among labelled rows, one with nothing in it is only a gap. Without labels it is how an empty text looks.
    if (!labels.empty() && is_gap(table, row)) continue;
    LabelledText& example =
        rows.emplace_back(LabelledText{.first = text_in(table, row[0], texts[0]), .place = table.place()});
    if (texts.size() == 2) example.second = text_in(table, row[1], texts[1]);
    example.has_text_fields = row[0].has_value() && row[texts.size() - 1].has_value();
    example.has_total_word =
        may_be_edited && std::ranges::any_of(row, [](const Cell& cell) { return is_total_word(cell.text); });
    if (!labels.empty()) read_label(std::span(row).subspan(texts.size(), labels.size()), example);
    // A compressed file may hold any amount.
    bytes +=
        std::ssize(row[0].text) + (texts.size() == 2 ? std::ssize(row[1].text) : 0) + std::ssize(example.label) + 1;
    for (const std::string& label : example.label_list) bytes += std::ssize(label);
    if (bytes > kMaxTableBytes) refuse_size(table.path(), kMaxTableBytes);
  }
  if (rows.empty()) reject("{} has a header and no rows. Add some", table.path().string());
  return rows;
}

std::vector<LabelledTexts> read_labelled_files(const std::vector<TaskFile>& files, const ColumnChoice& choice) {
  std::vector<LabelledTexts> read;
  read.reserve(files.size());
  for (const TaskFile& file : files) read.push_back(read_labelled_file(file, choice));
  return read;
}

LabelledTexts check_file_rows(LabelledTexts rows, IncompleteRows allowed) {
  if (allowed != IncompleteRows::unlabelled) {
    leave_out_totals(rows);
    check_incomplete_rows(rows, allowed);
  } else {
    check_rows_without_text(rows);
  }
  return rows;
}

LabelledTexts check_rows(std::vector<LabelledTexts> files, IncompleteRows allowed) {
  LabelledTexts all;
  for (LabelledTexts& rows : files)
    std::ranges::move(check_file_rows(std::move(rows), allowed), std::back_inserter(all));
  return all;
}

void require_same_form(const LabelledTexts& training, const LabelledTexts& held_out, const std::string& place) {
  if (training.empty() || held_out.empty() || training[0].second.has_value() == held_out[0].second.has_value()) return;
  reject("{} and train_data differ: one has pairs of texts, and one has not. Set text_columns", place);
}

}  // namespace bert
