// Reads and writes Hugging Face's tokenizer.json, which holds a whole tokenizer in one file.
#pragma once

#include <string>

#include "core/files.h"
#include "tokenizer/vocabulary.h"

namespace bert {

// Of the special ids, it fills in only the unknown token's.
Vocabulary parse_tokenizer_json(const std::string& text, const Path& source);

// The text of the file, for a vocabulary that has its special tokens and no obstacle.
std::string tokenizer_json(const Vocabulary& vocabulary);

// Gives `token` the id that the file `source` states.
void place_token(Vocabulary& vocabulary, const std::string& token, int64_t id, const Path& source);

}  // namespace bert
