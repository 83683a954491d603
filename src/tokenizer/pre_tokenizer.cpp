#include "tokenizer/pre_tokenizer.h"

#include <algorithm>

#include "tokenizer/unicode.h"

namespace bert {

void PreTokenizer::split_at_spaces(std::string_view text, bool isolates_punctuation) {
  size_t start = 0;
  const auto cut = [&](size_t end, size_t next_start) {
    if (end > start) next_words_.push_back({text.substr(start, end - start)});
    start = next_start;
  };
  for (size_t at = 0; at < text.size();) {
    const auto [code, bytes] = unicode::decode(text.substr(at));
    const uint8_t traits = unicode::traits_of(code);
    if ((traits & unicode::kSpace) != 0) {
      cut(at, at + bytes);
    } else if (isolates_punctuation && (traits & unicode::kPunctuation) != 0) {
      cut(at, at);
      cut(at + bytes, at + bytes);
    }
    at += bytes;
  }
  cut(text.size(), 0);
}

void PreTokenizer::split_at_word_starts(std::string_view text) {
  while (!text.empty()) {
    const size_t end = std::min(text.find(kWordStart, 1), text.size());
    next_words_.push_back({text.substr(0, end), text.starts_with(kWordStart) ? "" : kWordStart});
    text.remove_prefix(end);
  }
}

const std::vector<Word>& PreTokenizer::words_of(std::string_view text) {
  words_.clear();
  if (!text.empty()) words_.push_back({text});
  for (const PreTokenizerStep step : pipeline_.pre_tokenizers) {
    next_words_.clear();
    for (const Word& word : words_) {
      switch (step) {
        case PreTokenizerStep::whitespace_split:
        case PreTokenizerStep::bert:
          split_at_spaces(word.text, step == PreTokenizerStep::bert);
          break;
        case PreTokenizerStep::metaspace:
          split_at_word_starts(word.text);
          break;
      }
    }
    words_.swap(next_words_);
  }
  return words_;
}

}  // namespace bert
