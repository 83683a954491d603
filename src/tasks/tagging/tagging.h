// A tag for each word of a sentence, as for named entities or parts of speech.
#pragma once

#include "tasks/finetuning_task.h"

namespace bert {

FinetuningKind tagging_kind();

}  // namespace bert
