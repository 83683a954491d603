// Measures how much of a corpus a tokenizer's rules merge or lose, and warns of it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "tokenizer/vocabulary.h"

namespace bert {

// The share of the letters whose loss earns a warning.
constexpr double kMuchLost = 0.02;

// Of the whole text, as estimated from the samples that were looked at.
struct LetterCounts {
  void add(const LetterCounts& other);

  int64_t letters = 0;  // every character but white space
  int64_t long_words = 0;
  int64_t letters_in_long_words = 0;
  std::map<uint32_t, int64_t> unusual;  // by code point, all but printable ASCII
};

// Any thread may use one.
class LossMeter {
 public:
  // Only the rules, steps and limit of `vocabulary` count, and it must outlive this. The larger the input, the less of
  // each chunk is looked at, so that measuring costs next to nothing.
  LossMeter(const Vocabulary& vocabulary, int64_t input_bytes);

  void count(std::string_view chunk, LetterCounts& counts) const;

  // The limit, the share of the text over it and the cure, if that share is large.
  std::optional<std::string> describe_long_words(const LetterCounts& counts) const;
  // `is_training`: the vocabulary is being made, so its rules can still be chosen.
  void warn(const LetterCounts& counts, bool is_training) const;

 private:
  void count_long_words(std::string_view run, int64_t weight, LetterCounts& counts) const;

  const Vocabulary& vocabulary_;
  int64_t bytes_for_each_sampled_;
  uint8_t word_breaks_;  // the unicode::Traits of the characters that end a word
};

}  // namespace bert
