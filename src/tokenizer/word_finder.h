// Finds the words of raw text with vector instructions, for the word cache and for counting words.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace bert {

// Cuts text where no tokenizer looks across: at ASCII white space and, for WordPiece, around ASCII punctuation.
// A line end is a word too. Any other character stays inside its word, for the normaliser to deal with.
class WordFinder {
 public:
  explicit WordFinder(bool isolates_punctuation) : isolates_punctuation_(isolates_punctuation) {}

  // Finds the words of a short start of `text`, and returns that start's size. The text is under 4 GiB.
  size_t scan(std::string_view text);

  size_t size() const { return count_; }
  // These three refer to the text that was scanned.
  std::string_view word(std::string_view text, size_t i) const {
    return text.substr(begins_[i], ends_[i] - begins_[i]);
  }
  const uint32_t* begins() const { return begins_.data(); }
  const uint32_t* ends() const { return ends_.data(); }

 private:
  bool isolates_punctuation_;
  size_t count_ = 0;
  std::vector<uint32_t> begins_;
  std::vector<uint32_t> ends_;
};

}  // namespace bert
