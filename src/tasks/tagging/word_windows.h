// Cuts a sentence that is too long for the model into windows of whole words.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace bert {

// The model reads the words from `first` up to `end`, and tags those from `first_tagged` up to `end_tagged`.
struct WordWindow {
  int64_t first = 0;
  int64_t first_tagged = 0;
  int64_t end_tagged = 0;
  int64_t end = 0;

  bool operator==(const WordWindow&) const = default;
};

// `starts` [words + 1] has each word's first token, and no word has more than `room` tokens. Neighbours overlap by
// about half and divide the words that they share, so each word is tagged once, with context on both sides.
std::vector<WordWindow> cut_word_windows(std::span<const int64_t> starts, int64_t room);

}  // namespace bert
