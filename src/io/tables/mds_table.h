// Reads one shard of MosaicML's MDS format from front to back, so a compressed one is never held whole.
//
// A shard is little-endian: a u32 count of samples; count + 1 u32 offsets from the file's start; a JSON object that
// names the columns; the samples. A sample has a u32 size for each column of varying size, and then all its values.
#pragma once

#include "io/tables/table_reader.h"

namespace bert {

// If there is an index.json beside the shard, the shard must agree with it.
std::unique_ptr<TableReader> open_mds_table(const FilePart& file);

}  // namespace bert
