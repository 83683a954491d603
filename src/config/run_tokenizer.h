// Loads a run's tokenizer, and makes it and the model agree.
#pragma once

#include "config/config.h"

namespace bert {

// Sets config.tokenizer, and the values of config.model that follow from it. `start` is the folder that describes the
// starting model, if there is one.
void read_tokenizer(const Section& top, const std::optional<Path>& start, DataNeed data, Config& config);

}  // namespace bert
