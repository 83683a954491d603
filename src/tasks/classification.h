// A class or a number for each text, or for each pair of texts, as in GLUE. The data's labels decide the head.
#pragma once

#include "tasks/finetuning_task.h"

namespace bert {

// It also does regression, if the labels are numbers and not all whole, unless label_type is classes.
FinetuningKind classification_kind();
FinetuningKind regression_kind();

}  // namespace bert
