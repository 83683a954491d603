// Turns the Parquet files of NVIDIA's LDDL, whose rows are finished sentence pairs, into shards of the same pairs.
#pragma once

#include <vector>

#include "cluster/world.h"
#include "core/files.h"
#include "tokenizer/tokenizer.h"

namespace bert {

bool is_lddl_file(const Path& file);

// A shard for each file, in `folder`. All ranks call this together, and only rank 0 needs to have the files.
void write_lddl_shards(const World& world, int threads, const std::vector<Path>& files, const Tokenizer& tokenizer,
                       const Path& folder);

}  // namespace bert
