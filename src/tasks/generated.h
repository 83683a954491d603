// Pretraining on random rows of full length, for planning and timing. It needs no data and no tokenizer.
#pragma once

#include <memory>

#include "config/config.h"
#include "train/task.h"

namespace bert {

// The rows depend on the seed and the phase alone. An epoch's size is arbitrary, so a phase that is measured in epochs
// gets no true length from it. There is nothing to evaluate on.
std::shared_ptr<Task> open_generated(const Config& config, const PhaseConfig& phase);

}  // namespace bert
