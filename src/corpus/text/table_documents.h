// Reads a corpus that is a table, in which one column of each row is a document: its text, or its ids.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "corpus/text/text_input.h"
#include "corpus/text/verbatim.h"
#include "io/tables/table_reader.h"

namespace bert {

class TableDocuments {
 public:
  // It refuses a table that lacks the column.
  TableDocuments(const TextInput& input, const FilePart& part, TableFormat format, size_t chunk_bytes);

  // Gives the chunk whole rows, end to end. Returns false after the last chunk.
  bool next(CorpusChunk& chunk);

  const TableReader& table() const { return *table_; }
  // What the user should know of how the table was read, in words that follow its name. It may be empty.
  const std::string& warning() const { return warning_; }

 private:
  void add_text(const Cell& cell, CorpusChunk& chunk) const;
  void add_ids(const Cell& cell, CorpusChunk& chunk);
  [[noreturn]] void refuse_missing_column() const;
  [[noreturn]] void refuse_value(const Cell& cell) const;
  std::string other_remedies() const;
  const char* option() const { return holds_ids_ ? "--ids-field" : "--text-field"; }

  bool holds_ids_;
  std::string field_;
  int64_t vocabulary_size_;
  size_t chunk_bytes_;
  bool ends_file_;
  std::unique_ptr<TableReader> table_;
  size_t column_ = 0;
  std::string warning_;
  TableRow row_;
  std::vector<int64_t> integers_;
  bool is_done_ = false;
};

}  // namespace bert
