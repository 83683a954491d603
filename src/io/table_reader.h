// Reads the rows of a TSV, CSV or JSON Lines file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/files.h"

namespace bert {

// It tells the format from the content. The whole file is held in memory.
class TableReader {
 public:
  using Row = std::vector<std::optional<std::string>>;  // by column; a row that is too short lacks its last fields

  explicit TableReader(const Path& path);

  const Path& path() const { return path_; }
  bool is_json_lines() const { return separator_ == 0; }
  // The first row's fields, or the first object's keys.
  const std::vector<std::string>& columns() const { return columns_; }
  // Says that the first row is data, and names the columns 1, 2, 3... It must come before next().
  void use_no_header();
  // Looks for a column by its name, then by its name in any case, and then by its number, counted from 1.
  std::optional<size_t> find_column(const std::string& name) const;

  // A row of empty fields is given if any row with content follows. So is an empty line, if there is only one column.
  bool next(Row& row);
  // "train.tsv line 7", for the latest row.
  std::string place() const;

 private:
  bool next_fields(std::vector<std::string>& fields);
  bool next_object(Row& row);
  std::string quoted_field();
  void judge_tsv_quotes();
  void rewind();

  Path path_;
  std::string text_;
  size_t position_ = 0;
  size_t end_of_content_ = 0;  // only separators and white space follow
  int64_t line_ = 1;
  int64_t row_line_ = 1;
  char separator_ = 0;  // 0: JSON Lines
  bool honours_quotes_ = true;
  bool has_begun_ = false;  // a row with content has been read
  std::vector<std::string> columns_;
};

}  // namespace bert
