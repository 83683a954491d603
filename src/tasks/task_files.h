// Finds the files that a fine-tuning task's train_data and eval_data stand for.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/config.h"
#include "core/key_table.h"
#include "io/data_sets/data_card.h"

namespace bert {

struct SplitChoice {
  static KeyTable<SplitChoice> keys();

  std::optional<std::string> training;
  std::optional<std::string> held_out;
};

struct TaskFile {
  Path path;
  ClassNamesByColumn class_names;  // from the README of the folder that it was found in
};

// A file is taken as it is named, and a folder gives the files of one split, which the log names.
std::vector<TaskFile> task_files(const DataSource& source, const SplitChoice& splits);

}  // namespace bert
