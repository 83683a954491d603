// Trains a SentencePiece vocabulary, the kind that ALBERT uses.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/pipeline.h"

namespace bert {

// Trains ALBERT's kind of model with the SentencePiece library, which holds all its sentences in memory. So it gets a
// sample: the distinct sentences with the lowest hashes.
class SentencePieceTrainer {
 public:
  // The sentences of a text, normalised and short enough for the library.
  static std::vector<std::string> prepare(std::string_view text, const TextRules& rules);

  void add(std::vector<std::string>&& sentences);
  // Also true if the library would discard every sentence, since it would then end the process.
  bool is_empty() const;
  // The bytes of a spiece.model with at most `size` pieces.
  std::string train(int64_t size) &&;

 private:
  std::map<uint64_t, std::string> sample_;  // by hash
  size_t bytes_ = 0;
};

}  // namespace bert
