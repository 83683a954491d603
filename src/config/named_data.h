// Reads train_data and eval_data, which are plain paths, or else a mixture's sources and named evaluation sets.
#pragma once

#include "core/key_type.h"
#include "data/shard_paths.h"

namespace bert {

KeyType<DataSource> training_data_type();
KeyType<DataSource> evaluation_data_type();

}  // namespace bert
