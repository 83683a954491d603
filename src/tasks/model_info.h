// `bert_model info`: describes a model's folder without running the model.
#pragma once

#include <string>

#include "core/files.h"

namespace bert {

// Refuses what is not a model's folder. For a run's output_dir, it names the newest checkpoint.
void require_model_folder(const Path& folder);

// A line for each fact.
std::string describe_model(const Path& folder);

}  // namespace bert
