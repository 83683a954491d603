#pragma once

#include <memory>

#include "tasks/finetuning_task.h"
#include "tasks/labelled_texts.h"

namespace bert {

struct ClassificationOptions {
  ColumnChoice columns;
  bool is_regression = false;  // it also is if the labels are numbers, and not all whole
};

// Reads the data, and sets the config's head from its labels.
std::shared_ptr<Task> open_classification(Config& config, const ClassificationOptions& options);

}  // namespace bert
