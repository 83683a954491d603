// A table's columns and values, whatever its format. It needs no library, since the Arrow module includes it too.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace bert {

struct Column {
  std::string name;
  std::string type;                      // as its format names it. Empty where the format has no types
  std::vector<std::string> class_names;  // by number, where the data set's metadata gives them
};

// Its views last until the next row is read.
struct Cell {
  enum class Kind {
    absent,    // the row is too short, or its object lacks the key
    null,      // also NaN
    text,      // in UTF-8
    scalar,    // a number, a truth value or a date, spelt in `text`
    bytes,     // in `text`
    integers,  // a list of them
    nested,    // any other list or record, as JSON in `text`
  };

  bool has_value() const { return kind != Kind::absent && kind != Kind::null; }

  Kind kind = Kind::absent;
  std::string_view text;
  std::span<const int64_t> integers;
};

// A cell for each of the selected columns.
using TableRow = std::vector<Cell>;

// What a reader keeps for a cell that it cannot point to in the file's own bytes.
struct CellMemory {
  Cell keep(Cell::Kind kind, std::string value) {
    text = std::move(value);
    return {kind, text};
  }
  Cell kept_integers() const { return {Cell::Kind::integers, {}, integers}; }

  std::string text;
  std::vector<int64_t> integers;
};

}  // namespace bert
