// Runs a pipeline's pre-tokenizers, which cut normalised text into the words that the model sees.
#pragma once

#include <string_view>
#include <vector>

#include "tokenizer/pipeline.h"

namespace bert {

struct Word {
  std::string_view text;    // a part of the text that was cut, and never empty
  std::string_view prefix;  // what the model sees before it, such as a ▁ that the text does not have
};

// It takes one text at a time, and reuses its memory.
class PreTokenizer {
 public:
  // `pipeline` must outlive it.
  explicit PreTokenizer(const Pipeline& pipeline) : pipeline_(pipeline) {}

  // The result lasts until the next call.
  const std::vector<Word>& words_of(std::string_view text);

 private:
  void split_at_spaces(std::string_view text, bool isolates_punctuation);
  void split_at_word_starts(std::string_view text);

  const Pipeline& pipeline_;
  std::vector<Word> words_;
  std::vector<Word> next_words_;  // what the current step makes of them
};

}  // namespace bert
