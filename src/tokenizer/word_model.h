// A tokenizer's model, which cuts one word into tokens of the vocabulary: WordPiece, or SentencePiece's Unigram.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "tokenizer/normalizer.h"
#include "tokenizer/trie.h"
#include "tokenizer/vocabulary.h"

namespace bert {

struct Token {
  int32_t id = 0;
  Span span;  // in the text that was encoded
};

// Any thread may use one.
class WordModel {
 public:
  // One thread's working memory: for each byte of a word, the best way found so far to reach it.
  struct Split {
    double score = 0;
    Trie::Match last;
  };
  using Scratch = std::vector<Split>;

  // The model that `vocabulary` names. It keeps no reference to it.
  static std::shared_ptr<const WordModel> make(const Vocabulary& vocabulary);
  virtual ~WordModel() = default;

  // Appends the tokens of a word that is not empty, with spans in that word.
  virtual void encode(std::string_view word, Scratch& scratch, std::vector<Token>& tokens) const = 0;
  // Appends a token's text, after a space if it starts a word and `text` is not empty.
  virtual void decode(std::string_view token, bool is_special, std::string& text) const = 0;
};

}  // namespace bert
