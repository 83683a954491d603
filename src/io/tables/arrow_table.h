// Reads Parquet and Arrow files through the Arrow module, which it loads when it is first needed.
#pragma once

#include "io/tables/table_reader.h"

namespace bert {

// A file that is compressed as a whole is first unpacked into the temporary folder.
std::unique_ptr<TableReader> open_arrow_table(const FilePart& part, TableFormat format);

// Between row groups. A part's range counts the groups' bytes, end to end.
std::vector<FilePart> divide_parquet(const Path& path, int64_t part_bytes);

// All of a file that `codec`, which is brotli or snappy, has packed from this many bytes.
std::string unpack_with_arrow(const Path& path, const std::string& codec, int64_t unpacked_bytes);

}  // namespace bert
