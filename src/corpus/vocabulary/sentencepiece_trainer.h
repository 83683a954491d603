#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/normalizer.h"

namespace bert {

// Trains ALBERT's kind of model with the SentencePiece library, which holds all its sentences in memory. So it gets a
// sample: the distinct sentences with the lowest hashes.
class SentencePieceTrainer {
 public:
  // The sentences of a text, normalised and short enough for the library.
  static std::vector<std::string> prepare(std::string_view text, const TextRules& rules);

  void add(std::vector<std::string>&& sentences);
  // Also if the library would discard all of it, which it answers by ending the process.
  bool is_empty() const;
  // The bytes of a spiece.model with at most `size` pieces.
  std::string train(int64_t size) &&;

 private:
  std::map<uint64_t, std::string> sample_;  // by hash
  size_t bytes_ = 0;
};

}  // namespace bert
