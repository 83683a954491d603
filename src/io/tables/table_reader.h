// Reads the rows of a table in any format, in bounded memory. docs/tables.md describes the formats.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/tables/cell.h"
#include "io/text_stream.h"

namespace bert {

enum class TableFormat { delimited, json_lines, json_array, parquet, arrow, mds };

const char* name_of(TableFormat format);
// Whether it stores typed values, and is no text file.
constexpr bool is_binary(TableFormat format) { return format >= TableFormat::parquet; }

// A binary format or a JSON array, which a file's first bytes or its name show beyond doubt.
std::optional<TableFormat> evident_table_format(const FilePart& file);
// For a file that is known to be a table.
TableFormat table_format_of(const FilePart& file);

struct TableOptions {
  // A corpus keeps each text exactly, but for invalid bytes, which are counted. In labelled data those are refused, and
  // the line ends in a CSV's cell become line feeds.
  bool is_corpus = false;
  bool has_header = true;  // without one, the columns of a CSV or TSV are named 1, 2, 3...

  InvalidBytes invalid_bytes() const { return is_corpus ? InvalidBytes::skipped : InvalidBytes::refused; }
};

// One thread at a time may use it. A damaged file is bad input, and the message names it.
class TableReader {
 public:
  static std::unique_ptr<TableReader> open(const FilePart& part, TableFormat format, const TableOptions& options = {});
  // Cuts a file into parts of about this size that can be read alone, as Parquet and plain JSON Lines allow.
  static std::vector<FilePart> divide(const Path& path, TableFormat format, int64_t part_bytes);

  TableReader(const TableReader&) = delete;
  TableReader& operator=(const TableReader&) = delete;
  virtual ~TableReader() = default;

  const Path& path() const { return part_.path; }
  TableFormat format() const { return format_; }
  // For JSON, the first object's keys. A text file with no row has none.
  const std::vector<Column>& columns() const { return columns_; }
  // Looks for a column by its name, then by its name in any case, and then by its number, counted from 1.
  std::optional<size_t> find_column(const std::string& name) const;
  // Such as "id (int64), text (string)", for messages.
  std::string list_columns() const;

  // Says which columns the rows are to have. It comes once, before next(). The others are not decoded.
  void select(std::vector<size_t> columns);
  bool next(TableRow& row);
  // "train.tsv line 7" or "train.parquet row 6", for the latest row. Rows count from 0, as they do in Python.
  virtual std::string place() const = 0;

  // Of the stored file, to be set against the part's size.
  virtual int64_t bytes_read() const = 0;
  // Such as "gzip, UTF-16LE", or empty.
  virtual std::string storage() const = 0;
  // How many have been left out since the last call.
  virtual int64_t take_invalid_bytes() { return 0; }

 protected:
  TableReader(FilePart part, TableFormat format) : part_(std::move(part)), format_(format) {}

  // `row` has an absent cell for each selected column.
  virtual bool read_row(TableRow& row) = 0;

  FilePart part_;
  TableFormat format_;
  std::vector<Column> columns_;
  std::vector<size_t> selected_;
  std::vector<CellMemory> memory_;  // for each selected column
};

// The value as a person would write it in a CSV file. Nothing if there is none.
std::optional<std::string> spelling_of(const Cell& cell);

}  // namespace bert
