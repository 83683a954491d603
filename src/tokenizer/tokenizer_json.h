// Hugging Face's tokenizer.json.
#pragma once

#include <string>

#include "core/files.h"
#include "tokenizer/vocabulary.h"

namespace bert {

// Of the special ids, it fills in only the unknown token's.
Vocabulary parse_tokenizer_json(const std::string& text, const Path& source);

// The pipeline that BertTokenizer or AlbertTokenizer would build from this vocabulary, which must have [CLS] and [SEP].
std::string tokenizer_json(const Vocabulary& vocabulary);

// Gives `token` the id that the file `source` states.
void place_token(Vocabulary& vocabulary, const std::string& token, int64_t id, const Path& source);

}  // namespace bert
