#include "tasks/multi_label/label_lists.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/log.h"
#include "core/text.h"
#include "tasks/label_spelling.h"

namespace bert {
namespace {

const std::vector<Names> kUsualLists = {{"labels"}, {"label"}, {"tags"}, {"categories"}};

// What a row's `label` says of its `label_list`. check_file_rows() needs it to be no number, and to be rare in a row of
// totals.
constexpr const char* kHoldsLabels = "labels";
constexpr const char* kHoldsText = "text";
constexpr const char* kHoldsTotals = "totals";

std::optional<bool> flag_in(std::string_view cell) {
  const std::string word = to_lower(trim(cell));
  const std::optional<double> number = label_as_number(word);
  if (number == 1 || is_any_of(word, {"true", "yes", "y"})) return true;
  if (number == 0 || is_any_of(word, {"false", "no", "n"})) return false;
  return std::nullopt;
}

bool are_flags(const Names& items) {
  return std::ranges::all_of(items, [](const std::string& item) { return flag_in(item).has_value(); });
}

// A row's list holds a flag for each of `names`, and becomes the names of those that are set.
void turn_flags_into_names(LabelledText& row, const ClassNames& names) {
  Names set;
  for (size_t i = 0; i < row.label_list.size(); ++i) {
    const std::optional<bool> flag = flag_in(row.label_list[i]);
    if (!flag) {
      reject("{}: the column '{}' has '{}'. Write 1 or 0 there, or name the labels' columns under label_columns",
             row.place, (*names)[i], shortened(row.label_list[i], 100));
    }
    if (*flag) set.push_back((*names)[i]);
  }
  row.label_list = std::move(set);
  row.class_names = names;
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
  log::info("{} has a column for each of the labels {}", table.path().string(), shortened(join(names, ", "), 300));
  const auto declared = std::make_shared<const Names>(std::move(names));
  LabelledTexts rows =
      check_file_rows(read_rows(table, texts, columns, [&](std::span<const Cell> cells, LabelledText& row) {
        Names flags;
        for (const Cell& cell : cells) flags.emplace_back(trim(spelling_of(cell).value_or("")));
        if (std::ranges::all_of(flags, &std::string::empty)) return;
        row.label = row.has_total_word && !are_flags(flags) ? kHoldsTotals : kHoldsLabels;
        row.label_list = std::move(flags);
        if (row.label == kHoldsLabels) turn_flags_into_names(row, declared);
      }));
  for (LabelledText& row : rows) {
    if (row.label == kHoldsTotals) turn_flags_into_names(row, declared);  // it is not the last, so it is refused
  }
  return rows;
}

// A label may well hold a comma, so that counts only where there is neither of the others.
std::string usual_separator(const LabelledTexts& rows) {
  for (const char* separator : {"|", ";"}) {
    const auto has_it = [&](const LabelledText& row) {
      return row.label == kHoldsText && row.label_list[0].find(separator) != std::string::npos;
    };
    if (std::ranges::any_of(rows, has_it)) return separator;
  }
  return ",";
}

// A spreadsheet makes 3.0 of a lone 3. Among codes such as 401.9, the zero is meant.
void split_text_cells(LabelledTexts& rows, const std::string& separator) {
  std::vector<std::string*> numbers;
  for (LabelledText& row : rows) {
    if (row.label != kHoldsText) continue;
    row.label_list = split_at(row.label_list[0], separator);
    for (std::string& label : row.label_list) {
      if (label_as_number(label)) numbers.push_back(&label);
    }
  }
  if (std::ranges::any_of(numbers, [](const std::string* number) { return has_fraction(*number); })) return;
  for (std::string* number : numbers) *number = plain_spelling(*number);
}

// How many flags a row has, if the lists hold one for every label, as transformers takes them. [0, 1] could also number
// two labels, but no list of numbers has one twice.
std::optional<size_t> width_of_flag_lists(const LabelledTexts& rows, std::optional<size_t> label_count) {
  std::map<size_t, int64_t> rows_by_width;
  int64_t others = 0;
  bool has_repeat = false;
  for (const LabelledText& row : rows) {
    const Names& items = row.label_list;
    if (items.size() < 2 || !are_flags(items)) {
      others += row.label.empty() ? 0 : 1;
      continue;
    }
    ++rows_by_width[items.size()];
    has_repeat |= items.size() > 2 || items[0] == items[1];
  }
  if (rows_by_width.empty()) return std::nullopt;
  const auto [width, count] =
      *std::ranges::max_element(rows_by_width, {}, [](const auto& entry) { return entry.second; });
  const bool has_flags = has_repeat ? count > others : others == 0 && label_count.value_or(2) == 2;
  return has_flags ? std::optional(width) : std::nullopt;
}

void read_flag_lists(LabelledTexts& rows, size_t width, ClassNames names, const Path& file) {
  log::info("{} has a 0 or a 1 in each row for each of {} labels", file.string(), width);
  if (names && names->size() != width) {
    reject("{} has {} flags in a row, and {} names for them. Set label_names to a name for each", file.string(), width,
           names->size());
  }
  Names numbers;
  for (size_t number = 0; number < width; ++number) numbers.push_back(std::to_string(number));
  if (!names) names = std::make_shared<const Names>(std::move(numbers));
  for (LabelledText& row : rows) {
    if (row.label.empty()) continue;
    if (row.label_list.size() != width || !are_flags(row.label_list)) {
      reject("{} has [{}], where most rows have a 0 or a 1 for each of {} labels. Correct it", row.place,
             shortened(join(row.label_list, ", "), 100), width);
    }
    turn_flags_into_names(row, names);
  }
}

LabelledTexts read_list_column(TableReader& table, const std::vector<size_t>& texts, size_t column,
                               const TaskFile& file, const MultiLabelOptions& options,
                               std::optional<size_t> label_count) {
  LabelledTexts rows =
      check_file_rows(read_rows(table, texts, {column}, [&](std::span<const Cell> cells, LabelledText& row) {
        // Where a typed format has an empty list, a text file has an empty cell.
        if (!cells[0].has_value() && table.format() != TableFormat::delimited) return;
        const std::optional<Names> list = list_in(cells[0], row.place);
        row.label = list ? kHoldsLabels : kHoldsText;
        row.label_list = list.value_or(Names{std::string(cells[0].text)});
        // A count under a column of lists is no label of any other row.
        if (row.has_total_word && !list && label_as_number(row.label_list[0])) row.label = kHoldsTotals;
      }));
  for (LabelledText& row : rows) {
    if (row.label == kHoldsTotals) row.label = kHoldsText;
  }
  split_text_cells(rows, options.separator.value_or(usual_separator(rows)));

  const ClassNamer namer(options.lists.label_names, class_names_of(table.columns()[column], file));
  if (const std::optional<size_t> width = width_of_flag_lists(rows, label_count)) {
    read_flag_lists(rows, *width, namer.names(), file.path);
    return rows;
  }
  for (LabelledText& row : rows) {
    for (std::string& label : row.label_list) label = std::string(trim(label));
    std::erase(row.label_list, "");
    namer.name(row.label_list, row.place);
    row.class_names = namer.names();
  }
  return rows;
}

LabelledTexts read_multi_label_file(const TaskFile& file, const MultiLabelOptions& options,
                                    std::optional<size_t> label_count) {
  const ColumnChoice& choice = options.lists.columns;
  const FilePart whole = whole_file(file.path, kMaxTableBytes);
  const auto open = [&] { return open_task_table(whole, choice.has_header != false); };
  const std::unique_ptr<TableReader> table = open();
  const std::vector<size_t> texts = find_text_columns(*table, choice);
  if (!choice.has_labels()) return check_file_rows(read_rows(*table, texts), IncompleteRows::unlabelled);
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
