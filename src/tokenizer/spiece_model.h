// SentencePiece's model file. The library cannot show a model's charsmap or which pieces its user defined, and
// AlbertTokenizer's ids depend on both, so the few fields that matter are read here.
#pragma once

#include <string>
#include <string_view>

#include "core/files.h"
#include "tokenizer/vocabulary.h"

namespace bert {

Vocabulary parse_spiece_model(std::string_view bytes, const Path& source);

// Appended to a model's bytes, this gives it one more control piece.
std::string spiece_control_piece(std::string_view token);

}  // namespace bert
