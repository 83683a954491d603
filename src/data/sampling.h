// The choices and the random numbers with which sequences are drawn from shards that are not pre-masked.
#pragma once

#include <array>
#include <cstdint>

#include "core/random.h"

namespace bert {

enum class SentenceTask { nsp, sop, none };
enum class Masking { token, whole_word, ngram };

// As the config spells them.
inline constexpr std::array<const char*, 3> kSentenceTaskNames = {"nsp", "sop", "none"};
inline constexpr std::array<const char*, 3> kMaskingNames = {"token", "whole_word", "ngram"};

// Draws in turn from one key. Resumed runs rely on these exact bits.
class RandomStream {
 public:
  explicit RandomStream(uint64_t key) : key_(key) {}

  // From 0 to count - 1, where count is under 2^32.
  int32_t below(size_t count) { return static_cast<int32_t>((child_key(key_, draws_++) >> 32) * count >> 32); }
  int32_t between(int32_t low, int32_t high) { return low + below(high - low + 1); }
  bool one_in(size_t count) { return below(count) == 0; }
  // From 0 to under 1. It is the number that below() scales.
  double fraction() { return static_cast<double>(child_key(key_, draws_++) >> 32) * 0x1p-32; }

 private:
  uint64_t key_;
  uint64_t draws_ = 0;
};

// How many of a sequence's tokens are predicted, and what the model sees in their place. The defaults are BERT's.
struct MaskShares {
  enum class Fate { masked, kept, random };

  // Of one token that is predicted.
  Fate draw_fate(RandomStream& draws) const {
    const double draw = draws.fraction();
    return draw < masked ? Fate::masked : draw < 1 - random ? Fate::kept : Fate::random;
  }
  // Shares that were typed to add up to 1 may exceed it by a rounding.
  bool fates_add_up() const { return masked + random <= 1 + 1e-9; }
  bool are_usual() const {
    const MaskShares usual;
    return predicted == usual.predicted && masked == usual.masked && random == usual.random;
  }

  double predicted = 0.15;
  double masked = 0.8;  // this and the next are shares of the predicted tokens
  double random = 0.1;
};

}  // namespace bert
