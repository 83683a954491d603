#include "tasks/multi_label/label_lists.h"

#include <algorithm>
#include <numeric>

#include "core/log.h"
#include "core/text.h"
#include "tasks/label_spelling.h"

namespace bert {
namespace {

const std::vector<Names> kUsualLists = {{"labels"}, {"label"}, {"tags"}, {"categories"}};

constexpr const char* kWasAList = "[]";  // as the label of a row whose list needs no splitting

std::optional<bool> flag_in(std::string_view cell) {
  const std::string word = to_lower(trim(cell));
  const std::optional<double> number = label_as_number(word);
  if (number == 1 || is_any_of(word, {"true", "yes"})) return true;
  if (number == 0 || is_any_of(word, {"false", "no"})) return false;
  return std::nullopt;
}

LabelledTexts checked(LabelledTexts rows, IncompleteRows allowed = IncompleteRows::few) {
  std::vector<LabelledTexts> files;
  files.push_back(std::move(rows));
  return check_rows(std::move(files), allowed);
}

// A row's list holds a flag for each of `names`, and becomes the names of those that are set.
void turn_flags_into_names(LabelledTexts& rows, const ClassNames& names) {
  for (LabelledText& row : rows) {
    Names set;
    for (size_t i = 0; i < row.label_list.size(); ++i) {
      const std::optional<bool> flag = flag_in(row.label_list[i]);
      if (!flag) {
        reject("{}: the column '{}' has '{}'. Write 1 or 0 there, or name the labels' columns under label_columns",
               row.place, (*names)[i], row.label_list[i].substr(0, 100));
      }
      if (*flag) set.push_back((*names)[i]);
    }
    row.label_list = std::move(set);
    row.class_names = names;
  }
}

// A column counts if most of what it holds are flags, so that one stray cell is refused and hides no label.
std::vector<size_t> find_flag_columns(TableReader& table, const std::vector<size_t>& texts) {
  std::vector<size_t> columns(table.columns().size());
  std::iota(columns.begin(), columns.end(), 0);
  table.select(columns);
  std::vector<int64_t> lead(columns.size());  // of flags over other values
  for (TableRow row; table.next(row);) {
    for (const size_t column : columns) {
      const std::string value = spelling_of(row[column]).value_or("");
      if (!trim(value).empty()) lead[column] += flag_in(value) ? 1 : -1;
    }
  }
  std::erase_if(columns, [&](size_t column) {
    const bool numbers_rows =
        is_any_of(to_lower(table.columns()[column].name), {"", "id", "idx", "index", "unnamed: 0"});
    return lead[column] <= 0 || numbers_rows || std::ranges::count(texts, column) > 0;
  });
  if (!columns.empty()) return columns;
  reject(
      "{} has no column called labels, and none of 0s and 1s. Its columns are: {}. Set label_column to a column of "
      "lists, or label_columns to a column for each label",
      table.path().string(), table.list_columns());
}

LabelledTexts read_flag_columns(TableReader& table, const std::vector<size_t>& texts,
                                const std::vector<size_t>& columns) {
  Names names;
  for (const size_t column : columns) {
    const std::string& name = table.columns()[column].name;
    if (std::ranges::count(names, name) > 0)
      reject("{} has the label '{}' twice. Keep one", table.path().string(), name);
    names.push_back(name);
  }
  log::info("{} has a column for each of the labels {}", table.path().string(), join(names, ", ").substr(0, 300));
  LabelledTexts rows = checked(read_rows(table, texts, columns, [](std::span<const Cell> cells, LabelledText& row) {
    for (const Cell& cell : cells) row.label_list.emplace_back(trim(spelling_of(cell).value_or("")));
    row.label = join(row.label_list, "");
    if (row.label.empty()) row.label_list.clear();
  }));
  turn_flags_into_names(rows, std::make_shared<const Names>(std::move(names)));
  return rows;
}

// A label may well hold a comma, so that counts only where there is neither of the others.
std::string usual_separator(const std::vector<LabelledText*>& rows) {
  for (const char* separator : {"|", ";"}) {
    const auto has_it = [&](const LabelledText* row) { return row->label.find(separator) != std::string::npos; };
    if (std::ranges::any_of(rows, has_it)) return separator;
  }
  return ",";
}

// The width of the rows' lists, if each is a flag for every label, as transformers takes them.
std::optional<size_t> width_of_flag_lists(const LabelledTexts& rows) {
  std::optional<size_t> width;
  for (const LabelledText& row : rows) {
    if (row.label.empty()) continue;
    const auto is_flag = [](const std::string& item) { return flag_in(item).has_value(); };
    const size_t size = row.label_list.size();
    if (size < 2 || size != width.value_or(size) || !std::ranges::all_of(row.label_list, is_flag)) return std::nullopt;
    width = size;
  }
  return width;
}

ClassNames names_of_flags(size_t width, const ClassNames& given, const Path& file) {
  log::info("{} has a 0 or a 1 in each row for each of {} labels", file.string(), width);
  if (given && given->size() == width) return given;
  if (given) reject("{} has {} flags in a row, for {} names. Correct label_names", file.string(), width, given->size());
  Names numbers;
  for (size_t number = 0; number < width; ++number) numbers.push_back(std::to_string(number));
  return std::make_shared<const Names>(std::move(numbers));
}

LabelledTexts read_list_column(TableReader& table, const std::vector<size_t>& texts, size_t column,
                               const TaskFile& file, const MultiLabelOptions& options,
                               std::optional<size_t> label_count) {
  LabelledTexts rows = checked(read_rows(table, texts, {column}, [&](std::span<const Cell> cells, LabelledText& row) {
    // Where a typed format has an empty list, a text file has an empty cell.
    if (!cells[0].has_value() && table.format() != TableFormat::delimited) return;
    row.label = trim(spelling_of(cells[0]).value_or(""));
    const std::optional<Names> list = row.label.empty() ? Names() : list_in(cells[0], row.place);
    if (!list) return;
    row.label = kWasAList;
    row.label_list = *list;
  }));
  std::vector<LabelledText*> unsplit;
  for (LabelledText& row : rows) {
    if (row.label != kWasAList) unsplit.push_back(&row);
  }
  const std::string separator = options.separator.value_or(usual_separator(unsplit));
  for (LabelledText* row : unsplit) row->label_list = split_items(row->label, separator);

  const ClassNamer namer(options.lists.label_names, class_names_of(table.columns()[column], file));
  if (const std::optional<size_t> width = width_of_flag_lists(rows);
      width && (*width > 2 || label_count.value_or(2) == 2)) {
    turn_flags_into_names(rows, names_of_flags(*width, namer.names(), file.path));
    return rows;
  }
  for (LabelledText& row : rows) {
    for (std::string& label : row.label_list) {
      label = std::string(trim(label));
      if (label_as_number(label)) label = plain_spelling(label);  // a spreadsheet makes 3.0 of a lone 3
    }
    std::erase(row.label_list, "");
    namer.name(row.label_list, row.place);
    row.class_names = namer.names();
  }
  return rows;
}

LabelledTexts read_multi_label_file(const TaskFile& file, const MultiLabelOptions& options,
                                    std::optional<size_t> label_count) {
  const ColumnChoice& choice = options.lists.columns;
  const auto open = [&] { return open_task_table(file.path, choice.has_header != false); };
  const std::unique_ptr<TableReader> table = open();
  const std::vector<size_t> texts = find_text_columns(*table, choice);
  if (!choice.has_labels()) return checked(read_rows(*table, texts), IncompleteRows::unlabelled);
  if (!options.label_columns.empty()) {
    return read_flag_columns(*table, texts, find_columns(*table, options.label_columns, {}, "label_columns"));
  }
  const auto lists = choice.label ? find_columns(*table, {*choice.label}, {}, "label_column")
                                  : look_for_columns(*table, {}, kUsualLists);
  return lists ? read_list_column(*table, texts, lists->front(), file, options, label_count)
               : read_flag_columns(*table, texts, find_flag_columns(*open(), texts));
}

}  // namespace

LabelledTexts read_label_lists(const DataSource& source, const MultiLabelOptions& options,
                               std::optional<size_t> label_count) {
  LabelledTexts all;
  for (const TaskFile& file : task_files(source, options.lists.splits)) {
    std::ranges::move(read_multi_label_file(file, options, label_count), std::back_inserter(all));
  }
  return all;
}

}  // namespace bert
