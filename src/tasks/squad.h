// Question answering in SQuAD's format: the answer is a span of the context, or in version 2.0 perhaps nothing.
#pragma once

#include "tasks/finetuning_task.h"

namespace bert {

FinetuningKind squad_kind();

}  // namespace bert
