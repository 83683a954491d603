// Makes a row of each document, for models that are to learn from long texts.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "data/token_block.h"

namespace bert {

// A bound on the rows that a block gives, from its counts alone.
int64_t most_document_rows(const BlockCounts& block, int32_t room);

// Rows with `room` for text, which hold every token once. Only a document that is longer than that gives several. It is
// cut at the last end of a sentence that fits, if that lies in the row's last quarter, and else where the row is full.
std::vector<std::span<const int32_t>> document_rows(const TokenBlock& block, int32_t room);

}  // namespace bert
