// What the readers of fine-tuning's tables have in common: finding columns, and the names of numbered classes.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/tables/table_reader.h"
#include "tasks/task_files.h"

namespace bert {

inline constexpr int64_t kMaxTableBytes = int64_t{2} << 30;

using Names = std::vector<std::string>;
using ClassNames = std::shared_ptr<const Names>;

// What the config says. Where it is silent, the usual names are looked for.
struct ColumnChoice {
  static constexpr const char* kNoLabels = "none";
  static KeyTable<ColumnChoice> keys();

  bool has_labels() const { return label != kNoLabels; }
  // Refuses a choice that no run could use.
  void check(const Section& top, const Config& config, size_t most_texts) const;

  Names texts;
  std::optional<std::string> label;
  std::optional<bool> has_header;
};

// For a message. A long list is cut short.
std::string list_names(const Names& names);

// Refuses a file that has no row at all.
std::unique_ptr<TableReader> open_task_table(const FilePart& file, bool has_header);

// The columns with the `chosen` names, or without any, those of the first of `usual` that the table has.
std::optional<std::vector<size_t>> look_for_columns(const TableReader& table, const Names& chosen,
                                                    const std::vector<Names>& usual);
// The same, but it refuses a table that has none. `key` is what sets `chosen`.
std::vector<size_t> find_columns(const TableReader& table, const Names& chosen, const std::vector<Names>& usual,
                                 const char* key);
size_t find_label_column(const TableReader& table, const ColumnChoice& choice, const std::vector<Names>& usual);

// Whether a row of a text file is only a gap between others.
bool is_gap(const TableReader& table, const TableRow& row);

// From the file's metadata or its folder's README. Null if neither names them.
ClassNames class_names_of(const Column& column, const TaskFile& file);
std::optional<int64_t> whole_number_in(std::string_view label);
// Refuses a number that has no name.
const std::string& name_of_class(int64_t number, const Names& names, const std::string& place);

}  // namespace bert
