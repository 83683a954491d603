// A classification or regression task's rows and labels, from its config.
#pragma once

#include "config/config.h"
#include "tasks/label_choice.h"
#include "tasks/labelled_texts.h"
#include "tasks/task_files.h"

namespace bert {

struct LabelOptions {
  SplitChoice splits;
  ColumnChoice columns;
  LabelType type = LabelType::automatic;
  std::optional<std::vector<std::string>> no_label;  // in place of the usual markers
};

struct LabelledData {
  static LabelledData read(const Config& config, const LabelOptions& options);

  Labels labels;
  bool has_stored_labels = false;  // they are those of init_from, or of the run's checkpoint
  LabelledTexts training;
  LabelledTexts held_out;  // every row, also one without a text or a label
};

}  // namespace bert
