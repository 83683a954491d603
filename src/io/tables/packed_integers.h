// Reads lists of integers that a table stores as bytes or as text.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "io/tables/cell.h"

namespace bert {

struct IntegerType {
  // By NumPy's name for it, such as uint16.
  static std::optional<IntegerType> named(std::string_view name);

  size_t bytes = 8;
  bool is_signed = true;
};

// They are little-endian. Returns false if the bytes are no whole number of them.
bool unpack_integers(std::string_view bytes, IntegerType type, std::vector<int64_t>& integers);

// The cell's own list, or one in `memory`. Text may be "[1, 2]" or "1 2", as Python and NumPy print lists. Bytes are a
// .npy file, or else int64 values, as MosaicBERT's are. Nothing if the cell is none of these.
std::optional<std::span<const int64_t>> integers_of(const Cell& cell, std::vector<int64_t>& memory);

}  // namespace bert
