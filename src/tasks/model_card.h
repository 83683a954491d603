// The README.md of an exported model. It is public, so it takes only listed values from the run's records, and never a
// path, a command or a host's name.
#pragma once

#include <string>

#include "checkpoint/checkpoint_folder.h"

namespace bert {

struct ExportedModel {
  std::string name;
  Precision precision = Precision::fp32;
  bool has_tokenizer = false;
};

std::string model_card(const Path& checkpoint, const TrainerState& state, const ExportedModel& exported);

}  // namespace bert
