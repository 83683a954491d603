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

 private:
  uint64_t key_;
  uint64_t draws_ = 0;
};

}  // namespace bert
