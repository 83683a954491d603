#include "tasks/labelled_texts.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <span>

#include "core/errors.h"
#include "core/log.h"
#include "core/progress.h"
#include "core/text.h"
#include "io/table_reader.h"
#include "tasks/label_spelling.h"

namespace bert {
namespace {

using Names = std::vector<std::string>;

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
bool looks_like_cola(const Names& first_row) {
  return first_row.size() == 4 && (first_row[1] == "0" || first_row[1] == "1") && first_row[2].size() <= 2;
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
  reject(
      "{} has no column {}. Its columns are: {}. Set {} by name or by number. Remove any title above the header, or if "
      "there is no header, set header: false",
      table.path().string(),
      chosen.empty() ? fmt::format("that looks like the {}", key) : fmt::format("'{}'", *missing),
      join(table.columns(), ", ").substr(0, 300), key);
}

bool is_total_word(std::string_view field) {
  static const Names words = {"total", "totals", "total:", "grand total", "sum"};
  field = trim(field);
  return field.size() < 12 && std::ranges::count(words, to_lower(field)) > 0;
}

LabelledTexts read_labelled_file(const Path& path, ColumnChoice choice) {
  TableReader table(path);
  if (choice.has_header != true && choice.texts.empty() && looks_like_cola(table.columns())) {
    choice = {{"4"}, choice.label.value_or("2"), false};
  }
  if (choice.has_header == false) table.use_no_header();
  const std::vector<size_t> texts = find_columns(table, choice.texts, kUsualTexts, "text_columns");
  std::optional<size_t> label;
  if (choice.label != ColumnChoice::kNoLabels) {
    label = find_columns(table, choice.label ? Names{*choice.label} : Names{}, kUsualLabels, "label_column")[0];
  }

  LabelledTexts rows;
  const auto is_empty = [](const auto& field) { return !field || trim(*field).empty(); };
  for (TableReader::Row row; table.next(row); progress::tick()) {
    // Among labelled rows, one with nothing in it is only a gap. Without labels it is how an empty text looks.
    if (label && !table.is_json_lines() && std::ranges::all_of(row, is_empty)) continue;
    LabelledText& example =
        rows.emplace_back(LabelledText{.first = row[texts[0]].value_or(""), .place = table.place()});
    if (texts.size() == 2) example.second = row[texts[1]].value_or("");
    if (label) example.label = trim(row[*label].value_or(""));
    example.has_text_fields = row[texts.front()] && row[texts.back()];
    example.has_total_word = std::ranges::any_of(row, [](const auto& field) { return field && is_total_word(*field); });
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
  if (!ends_with_totals(rows)) return;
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

std::vector<LabelledTexts> read_labelled_files(const std::vector<Path>& files, const ColumnChoice& choice) {
  std::vector<LabelledTexts> read;
  read.reserve(files.size());
  for (const Path& path : files) read.push_back(read_labelled_file(path, choice));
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
