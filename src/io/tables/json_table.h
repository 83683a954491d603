// Reads JSON Lines, or one JSON array, whose objects are a table's rows.
// Arrow's reader is not used, because it does not keep the spelling of a number, which a label needs.
#pragma once

#include "io/tables/table_reader.h"

namespace bert {

// Numbers keep their spelling, and Python's NaN and Infinity are null.
std::unique_ptr<TableReader> open_json_table(const FilePart& part, TableFormat format, const TableOptions& options);

}  // namespace bert
