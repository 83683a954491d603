// Holds tokenized documents in memory. A block is the unit in which token shards are written and read.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "data/shard.h"

namespace bert {

// It holds whole documents. No document or sentence is empty.
struct TokenBlock {
  int32_t documents() const { return static_cast<int32_t>(document_offsets.size()) - 1; }
  int32_t sentences() const { return static_cast<int32_t>(sentence_offsets.size()) - 1; }
  // The tokens of sentences `first` to `end` - 1.
  std::span<const int32_t> tokens_of(int32_t first, int32_t end) const {
    return std::span(tokens).subspan(sentence_offsets[first], sentence_offsets[end] - sentence_offsets[first]);
  }

  BlockCounts counts() const {
    BlockCounts counts{documents(), sentences(), std::ssize(tokens)};
    for (int32_t i = 0; i < documents(); ++i) {
      if (document_offsets[i + 1] - document_offsets[i] == 1) ++counts.one_sentence_documents;
    }
    return counts;
  }

  std::vector<int32_t> tokens;
  std::vector<int32_t> sentence_offsets = {0};  // in tokens, and last their end
  std::vector<int32_t> document_offsets = {0};  // in sentences, likewise
};

}  // namespace bert
