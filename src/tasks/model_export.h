// bert_model export: a folder for the Hugging Face Hub, with the weights, the tokenizer and a model card.
#pragma once

#include <optional>
#include <string>

#include "backend/precision.h"
#include "core/files.h"

namespace bert {

struct ExportRequest {
  Path source;  // a run's output_dir, or one of its checkpoints
  Path folder;  // absent or empty
  bool takes_best = false;
  Precision precision = Precision::fp32;
  std::optional<Path> tokenizer;  // for a run that had none
};

// The folder is written whole or not at all. Returns a line that says what was written.
std::string export_for_hub(const ExportRequest& request);

}  // namespace bert
