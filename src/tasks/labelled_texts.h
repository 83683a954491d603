// The examples of the tasks that judge a whole text, or a pair of texts.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tasks/task_tables.h"

namespace bert {

struct LabelledText {
  bool has_text() const;  // both texts of a pair
  bool is_complete() const { return has_text() && !label.empty(); }

  std::string first;
  std::optional<std::string> second;
  std::string label;  // as written, without the spaces around it; empty if the row has none
  std::string place;
  bool has_text_fields = true;  // which may yet be empty
  bool has_total_word = false;  // a field says Total, or the like
  // Where the file's metadata names the classes, the label is the name of the row's number.
  ClassNames class_names;
  std::optional<size_t> class_number;
  Names label_list;  // in a multi-label task
};

using LabelledTexts = std::vector<LabelledText>;

// Sets a row's label from the cells of the labels' columns.
using LabelReader = std::function<void(std::span<const Cell>, LabelledText&)>;

// One column, or a pair.
std::vector<size_t> find_text_columns(const TableReader& table, const ColumnChoice& choice);
// Every row of a table, whose texts and labels lie in these columns.
LabelledTexts read_rows(TableReader& table, const std::vector<size_t>& texts, const std::vector<size_t>& labels = {},
                        const LabelReader& read_label = {});

// Every row of each file, for a task that has one label in a row.
std::vector<LabelledTexts> read_labelled_files(const std::vector<TaskFile>& files, const ColumnChoice& choice);

enum class IncompleteRows {
  few,         // 1% of a file
  any,         // for a run that is under way, which must be able to go on
  unlabelled,  // no row has a label, and any may lack its text
};

// One file's rows, without any closing row of totals. Incomplete rows stay, so that each keeps its place among the
// predictions. They are told of, and refused if there are more than allowed.
LabelledTexts check_file_rows(LabelledTexts rows, IncompleteRows allowed = IncompleteRows::few);
// The same for each file, joined.
LabelledTexts check_rows(std::vector<LabelledTexts> files, IncompleteRows allowed);

// Refuses if only one of the two sets has pairs of texts. `place` is that of eval_data.
void require_same_form(const LabelledTexts& training, const LabelledTexts& held_out, const std::string& place);

}  // namespace bert
