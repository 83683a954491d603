// Reads all of a table, as the targets for tables do.
#pragma once

#include <numeric>

#include "core/encoding.h"
#include "io/tables/packed_integers.h"
#include "io/tables/table_reader.h"
#include "tests/fuzz/fuzzing.h"

namespace bert::fuzzing {

// Each cell is used in every way that the programs use one, so that the sanitizers see a view that dangles.
inline void read_table(const Path& path, const TableOptions& options) {
  constexpr int kMostRows = 1 << 12;  // it may be packed
  const std::unique_ptr<TableReader> table = TableReader::open({path}, table_format_of({path}), options);
  std::vector<size_t> columns(table->columns().size());
  std::iota(columns.begin(), columns.end(), 0);
  table->select(columns);
  std::vector<int64_t> memory;
  TableRow row;
  for (int rows = 0; rows < kMostRows && table->next(row); ++rows) {
    require(row.size() == columns.size() && !table->place().empty());
    for (const Cell& cell : row) {
      require(spelling_of(cell).has_value() == cell.has_value());
      if (cell.kind == Cell::Kind::text) require(is_utf8(cell.text));
      integers_of(cell, memory);
    }
  }
}

}  // namespace bert::fuzzing
