// All that the programs use of Apache Arrow. It lies in lib/libbert_arrow.so, which is loaded when a file needs it:
// Arrow's libraries take 50 MB, and a build without them must still train.
//
// What Arrow refuses is thrown as a std::runtime_error with Arrow's own words.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "io/tables/cell.h"

namespace bert::arrow_module {

// The programs read the bytes, since they retry faults of the file system. What `read` throws comes back to them.
struct FileBytes {
  int64_t size = 0;
  std::function<void(int64_t offset, void* destination, int64_t bytes)> read;
};

struct RowGroup {
  int64_t rows = 0;
  int64_t bytes = 0;  // as stored
};

class Table {
 public:
  virtual ~Table() = default;

  virtual std::vector<Column> columns() const = 0;
  // Parquet's. An Arrow file has none.
  virtual std::vector<RowGroup> row_groups() const = 0;
  // It comes once, before next(). Of Parquet, only these row groups are read.
  virtual void select(const std::vector<size_t>& columns, const std::vector<int>& row_groups) = 0;
  // `row` and `memory` have an entry for each selected column.
  virtual bool next(TableRow& row, std::span<CellMemory> memory) = 0;
  // From 0 to 1.
  virtual double share_read() const = 0;
};

class Library {
 public:
  virtual ~Library() = default;

  virtual std::unique_ptr<Table> open_parquet(FileBytes file) const = 0;
  // A file or a stream.
  virtual std::unique_ptr<Table> open_arrow(FileBytes file) const = 0;
  // `codec` is brotli or snappy. The bytes must fill `output` exactly.
  virtual void unpack(const std::string& codec, std::span<const char> input, std::span<char> output) const = 0;
};

}  // namespace bert::arrow_module

extern "C" [[gnu::visibility("default")]] const bert::arrow_module::Library* bert_arrow_library();
