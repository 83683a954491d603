#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tokenizer/normalizer.h"

namespace bert {

// A token that is cut out of the text wherever it stands, before the rest is split into words.
struct AddedToken {
  int32_t id = 0;
  bool is_special = true;
  bool is_normalized = false;  // it is sought in the normalised text
};

struct SpecialIds {
  std::optional<int32_t> pad, unk, cls, sep, mask;
};

// All that decides a text's ids, whichever files it came from.
struct Vocabulary {
  TextRules rules;
  std::vector<std::string> tokens;  // by id
  size_t piece_count = 0;           // the tokens after these are only added ones
  std::vector<double> scores;       // SentencePiece: each piece's log probability
  std::vector<AddedToken> added;
  SpecialIds special;
  size_t max_word_letters = 100;  // WordPiece: a longer word is unknown
  // Why we could not give Hugging Face's ids. Training on pre-masked shards does not mind.
  std::string obstacle;

  std::optional<int32_t> find(std::string_view token) const;
  bool is_added(int32_t id) const;
  // False for a token that continues the word before it.
  bool starts_word(int32_t id) const;
};

}  // namespace bert
