// Reads CSV and TSV files as spreadsheets, programs and people write them.
//
// Arrow's CSV reader is not used. It takes a file that is cut inside a quoted field for whole, keeps the quotes of a
// field that follows a space, refuses short rows, and knows no line numbers.
#pragma once

#include "io/tables/table_reader.h"

namespace bert {

// A row of empty fields is given if any row with content follows. So is an empty line, if there is only one column.
std::unique_ptr<TableReader> open_delimited_table(const FilePart& file, const TableOptions& options);

}  // namespace bert
