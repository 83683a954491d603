// Finds where each row of a JSON file starts and ends, so that a file of any size can be parsed a row at a time.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "io/tables/table_reader.h"

namespace bert {

class JsonRecords {
 public:
  // The lines that are not blank, or the elements of one array.
  static std::unique_ptr<JsonRecords> open(const FilePart& part, TableFormat format, InvalidBytes invalid);
  virtual ~JsonRecords() = default;

  // The text lasts until the next call. It has not been checked.
  virtual std::optional<std::string_view> next() = 0;
  virtual std::string place() const = 0;
  virtual TextStream& stream() = 0;
};

}  // namespace bert
