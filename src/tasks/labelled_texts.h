// The examples of a classification or regression task.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tasks/task_files.h"

namespace bert {

// What the config says. Where it is silent, the names in GLUE's files and other usual ones are looked for.
struct ColumnChoice {
  static constexpr const char* kNoLabels = "none";

  std::vector<std::string> texts;  // one or two
  std::optional<std::string> label;
  std::optional<bool> has_header;
};

using ClassNames = std::shared_ptr<const std::vector<std::string>>;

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
};

using LabelledTexts = std::vector<LabelledText>;

// Every row of each file.
std::vector<LabelledTexts> read_labelled_files(const std::vector<TaskFile>& files, const ColumnChoice& choice);

enum class IncompleteRows {
  few,         // 1% of a file
  any,         // for a run that is under way, which must be able to go on
  unlabelled,  // no row has a label, and any may lack its text
};

// Joins the files, without any closing row of totals. Incomplete rows stay, so that each keeps its place among the
// predictions. They are told of, and refused if there are more than allowed.
LabelledTexts check_rows(std::vector<LabelledTexts> files, IncompleteRows allowed);

}  // namespace bert
