// Turns Arrow's schemas and values into our columns and cells.
#pragma once

#include <arrow/array.h>
#include <arrow/type.h>

#include "io/tables/cell.h"

namespace bert::arrow_module {

// With the class names that Hugging Face's datasets keeps in the schema's metadata.
std::vector<Column> columns_of(const arrow::Schema& schema);

// The array must have been validated.
Cell cell_at(const arrow::Array& array, int64_t row, CellMemory& memory);

}  // namespace bert::arrow_module
