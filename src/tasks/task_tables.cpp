#include "tasks/task_tables.h"

#include <algorithm>
#include <charconv>

#include "core/errors.h"
#include "core/text.h"

namespace bert {

KeyTable<ColumnChoice> ColumnChoice::keys() {
  return {
      {"text_columns", &ColumnChoice::texts, key_type::texts(), KeyRole::local,
       "The columns of the text, by name or by number. Without it, the usual names are looked for."},
      {"label_column", &ColumnChoice::label, key_type::text(), KeyRole::local,
       "The labels' column, or none for data that has no labels."},
      {"header", &ColumnChoice::has_header, key_type::flag(), KeyRole::local,
       "Whether the first row names the columns."},
  };
}

void ColumnChoice::check(const Section& top, const Config& config, size_t most_texts) const {
  if (texts.size() > most_texts) {
    top.refuse("text_columns", most_texts == 1 ? "names several columns. Name the one that holds the words"
                                               : "names more than two columns. Name one, or a pair");
  }
  if (config.phases[0].trains() && !has_labels()) top.refuse("label_column", "is none, which needs epochs: 0");
}

std::string list_names(const Names& names) { return shortened(join(names, ", "), 200); }

std::unique_ptr<TableReader> open_task_table(const FilePart& file, bool has_header) {
  std::unique_ptr<TableReader> table = TableReader::open(file, table_format_of(file), {.has_header = has_header});
  if (table->columns().empty()) reject("{} has no rows. Give a table of texts and labels", file.path.string());
  return table;
}

std::optional<std::vector<size_t>> look_for_columns(const TableReader& table, const Names& chosen,
                                                    const std::vector<Names>& usual) {
  for (const Names& names : chosen.empty() ? usual : std::vector<Names>(1, chosen)) {
    std::vector<size_t> found;
    for (const std::string& name : names) {
      if (const auto column = table.find_column(name)) found.push_back(*column);
    }
    if (found.size() == names.size()) return found;
  }
  return std::nullopt;
}

std::vector<size_t> find_columns(const TableReader& table, const Names& chosen, const std::vector<Names>& usual,
                                 const char* key) {
  if (const auto found = look_for_columns(table, chosen, usual)) return *found;
  const auto missing = std::ranges::find_if(chosen, [&](const std::string& name) { return !table.find_column(name); });
  reject("{} has no column {}. Its columns are: {}. Set {} by name or by number{}", table.path().string(),
         chosen.empty() ? fmt::format("that looks like the {}", key) : fmt::format("'{}'", *missing),
         table.list_columns(), key,
         table.format() == TableFormat::delimited
             ? ". Remove any title above the header, or if there is no header, set header: false"
             : "");
}

size_t find_label_column(const TableReader& table, const ColumnChoice& choice, const std::vector<Names>& usual) {
  return find_columns(table, choice.label ? Names{*choice.label} : Names{}, usual, "label_column")[0];
}

bool is_gap(const TableReader& table, const TableRow& row) {
  return table.format() == TableFormat::delimited &&
         std::ranges::all_of(row, [](const Cell& cell) { return trim(cell.text).empty(); });
}

ClassNames class_names_of(const Column& column, const TaskFile& file) {
  const auto in_readme = file.class_names.find(column.name);
  Names names =
      column.class_names.empty() && in_readme != file.class_names.end() ? in_readme->second : column.class_names;
  for (std::string& name : names) name = std::string(trim(name));
  return names.size() < 2 ? nullptr : std::make_shared<const Names>(std::move(names));
}

std::optional<int64_t> whole_number_in(std::string_view label) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(label.data(), label.data() + label.size(), number);
  return error == std::errc() && end == label.data() + label.size() ? std::optional(number) : std::nullopt;
}

const std::string& name_of_class(int64_t number, const Names& names, const std::string& place) {
  if (number >= 0 && number < std::ssize(names)) return names[number];
  reject("{} has the label {}, and its metadata names only {} classes. Correct one of them", place, number,
         names.size());
}

}  // namespace bert
