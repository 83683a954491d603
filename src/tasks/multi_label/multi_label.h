// Any number of labels for each text, or for each pair of texts.
#pragma once

#include "tasks/finetuning_task.h"

namespace bert {

FinetuningKind multi_label_kind();

}  // namespace bert
