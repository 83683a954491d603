// Reads the rows of a multi-label task, from a column of lists or from a column for each label.
#pragma once

#include "tasks/labelled_texts.h"
#include "tasks/list_cells.h"

namespace bert {

struct MultiLabelOptions {
  ListOptions lists;
  Names label_columns;                   // one for each label, in place of a column of lists
  std::optional<std::string> separator;  // between the labels in a cell of text
  double threshold = 0.5;
};

// A row's `label` is empty if its labels are unknown, and its `label_list` is empty if none applies. Its `class_names`
// are all the labels that its file could have given it, where the file tells.
// `label_count` is the model's, if that is settled.
LabelledTexts read_label_lists(const DataSource& source, const MultiLabelOptions& options,
                               std::optional<size_t> label_count = std::nullopt);

}  // namespace bert
