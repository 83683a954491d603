// What a fine-tuning task needs to know of earlier launches, before the job has looked for its starting point.
#pragma once

#include <optional>

#include "checkpoint/checkpoint_folder.h"
#include "config/config.h"

namespace bert {

// Of the latest checkpoint whose state can be read. Damage is told of later, when the start is looked for.
std::optional<TrainerState> latest_state(const Config& config);

// Whether the training is over, so that this launch will read none of the text.
bool has_finished(const Config& config);

}  // namespace bert
