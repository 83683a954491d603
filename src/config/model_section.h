// Settles a config's model, which several sources have a say in. Later ones win: init_from, the model's config file,
// the keys that are written out, and the tokenizer.
#pragma once

#include "config/config.h"

namespace bert {

// Fills in the model and the tokenizer. The other keys and the phases must have been read.
void read_model_section(const Section& top, DataNeed data, Config& config);

// The section's keys, with the defaults of a model that is written out in the config.
KeyValues model_section_keys();

}  // namespace bert
