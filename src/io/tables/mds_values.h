// Decodes the values of an MDS shard's columns.
#pragma once

#include <optional>
#include <string_view>

#include "io/tables/cell.h"

namespace bert {

// `encoding` is such as str, int or ndarray:uint16. Nothing if the bytes cannot be a value of it. An image or a pickle
// stays bytes, and is never run.
std::optional<Cell> decode_mds_value(std::string_view encoding, std::string_view bytes, CellMemory& memory);

}  // namespace bert
