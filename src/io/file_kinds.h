// What a file's name says of its content.
#pragma once

#include <string>

#include "core/files.h"

namespace bert {

// In lower case, and without a compressor's: ".csv" for A.CSV.gz.
std::string content_extension(const Path& file);

bool is_named_as_json(const Path& file);
bool is_named_as_table(const Path& file);  // CSV or TSV
bool is_named_as_parquet(const Path& file);
bool is_named_as_arrow(const Path& file);
bool is_named_as_mds(const Path& file);
bool is_named_as_binary_table(const Path& file);  // any of the last three
// Plain text, markup or data, in which one file may hold many documents. Any other file may be source code.
bool is_named_as_collection(const Path& file);
// A data set's README, licence, checksums or metadata.
bool is_named_as_description(const Path& file);
// A script, a config or a log.
bool is_named_as_code(const Path& file);

}  // namespace bert
