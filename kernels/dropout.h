// Which random bits decide each dropout. No mask is stored. Each decision is a 16-bit draw from Philox, keyed by where
// the value lies, so every back end derives the same mask, and the backward pass derives it again.
#pragma once

#include <cstdint>

#include "core/random.h"

namespace bert {

struct Dropout {
  uint32_t threshold = 0;  // a value is dropped when its 16-bit draw is below this
  float scale = 1;         // of the values that are kept
  uint32_t site = 0;       // which dropout of the model this is: no two share a number

  static Dropout with_probability(double probability, uint32_t site) {
    const auto nearest = (static_cast<uint32_t>(probability * 131072) + 1) / 2;
    const uint32_t threshold = nearest < 65535 ? nearest : 65535;
    return {threshold, 65536.0F / static_cast<float>(65536 - threshold), site};
  }

  BERT_HOST_DEVICE bool active() const { return threshold != 0; }
  // Whether a value is kept. Its draw is the low (0) or high (1) half of `word`.
  BERT_HOST_DEVICE bool keeps(uint32_t word, int half) const {
    return (half == 0 ? word << 16 : word) >= threshold << 16;
  }
  // The stream of draws for one token at this site.
  BERT_HOST_DEVICE uint64_t row_stream(uint64_t row_key) const { return child_key(row_key, site); }
  // The stream for one head of one sequence. Tokens' keys are the sequence key's children below 2^32, so these cannot
  // collide with them.
  BERT_HOST_DEVICE uint64_t head_stream(uint64_t sequence_key, uint32_t head) const {
    return child_key(sequence_key, (uint64_t{site} + 1) << 32 | head);
  }
};

// One call decides channels 4g to 4g + 3: the low and high halves of the first word, then of the second.
BERT_HOST_DEVICE inline RandomWords channel_draws(uint64_t row_stream, uint32_t group) {
  return philox(row_stream, group, 0);
}

// Positions p and p + 8 of a block of 16 share a pair index, because one tensor-core thread holds both.
BERT_HOST_DEVICE constexpr uint32_t pair_index(uint32_t position) { return position / 16 * 8 + position % 8; }

// One call decides queries {q, q + 8} (first and second word) by keys {k, k + 8} (low and high half).
BERT_HOST_DEVICE inline RandomWords attention_draws(uint64_t head_stream, uint32_t query_pair, uint32_t key_pair) {
  return philox(head_stream, key_pair, query_pair);
}

}  // namespace bert
