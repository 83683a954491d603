#include "tasks/labelled_texts.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/errors.h"
#include "core/log.h"
#include "core/progress.h"
#include "core/text.h"
#include "io/table_reader.h"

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

std::string canonical_label(std::string_view field) {
  std::string label(trim(field));
  if (const auto number = label_as_number(label)) return fmt::format("{}", *number);
  // Spreadsheets write these two in capitals.
  return to_lower(label) == "true" || to_lower(label) == "false" ? to_lower(label) : label;
}

void read_file_into(const Path& path, ColumnChoice choice, std::vector<LabelledText>& examples) {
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

  const size_t before = examples.size();
  Names incomplete;
  for (TableReader::Row row; table.next(row); progress::tick()) {
    LabelledText example{.first = row[texts[0]].value_or(""), .place = table.place()};
    if (texts.size() == 2) example.second = row[texts[1]].value_or("");
    if (label) example.label = canonical_label(row[*label].value_or(""));
    if (row[texts.front()] && row[texts.back()] && (!label || !example.label.empty())) {
      examples.push_back(std::move(example));
    } else {
      incomplete.push_back(example.place);
    }
  }
  // A few such rows are in GLUE's own files. More suggest that the columns are wrong.
  if (100 * incomplete.size() > examples.size() - before) {
    reject("{} lacks its text or its label, as {} rows do in all. Fill them in, or remove them", incomplete[0],
           incomplete.size());
  }
  if (!incomplete.empty())
    log::warn("skipped {} rows that lack a text or a label, first {}", incomplete.size(), incomplete[0]);
  if (examples.size() == before) reject("{} has a header and no rows. Add some", path.string());
}

}  // namespace

std::optional<double> label_as_number(std::string label) {
  std::ranges::replace(label, ',', '.');
  double value = 0;
  const auto [end, error] = std::from_chars(label.data(), label.data() + label.size(), value);
  if (error != std::errc() || end != label.data() + label.size() || !std::isfinite(value)) return std::nullopt;
  return value;
}

std::vector<LabelledText> read_labelled_texts(const std::vector<Path>& files, const ColumnChoice& choice) {
  std::vector<LabelledText> examples;
  for (const Path& path : files) read_file_into(path, choice, examples);
  return examples;
}

}  // namespace bert
