// Counter-based randomness: a value depends on its key alone, so any rank or device can produce it in any order.
// Resumed runs rely on these exact bits.
#pragma once

#include <cstdint>

#include "core/host_device.h"

namespace bert {

// A key for one of a parent's children: the output number `index` of SplitMix64 started at `parent`.
BERT_HOST_DEVICE constexpr uint64_t child_key(uint64_t parent, uint64_t index) {
  uint64_t bits = parent + 0x9E3779B97F4A7C15ULL * (index + 1);
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL;
  return bits ^ (bits >> 31);
}

enum class RandomUse : uint64_t { weights, sample_order, dropout };

constexpr uint64_t root_key(uint64_t seed, RandomUse use) {
  return child_key(child_key(seed, 0), static_cast<uint64_t>(use));
}

constexpr uint32_t kPhiloxMultiplier = 0xD256D193U;
constexpr uint32_t kPhiloxKeyStep = 0x9E3779B9U;
constexpr int kPhiloxRounds = 7;  // each round is two GPU instructions inside attention's main loop

struct RandomWords {
  uint32_t first;
  uint32_t second;
};

// Philox2x32 (Salmon et al., 2011) on the counter (x, y), offset and keyed by `stream`.
template <int Rounds = kPhiloxRounds>
BERT_HOST_DEVICE constexpr RandomWords philox(uint64_t stream, uint32_t x, uint32_t y) {
  auto key = static_cast<uint32_t>(stream);
  RandomWords words{x, y + static_cast<uint32_t>(stream >> 32)};
  for (int round = 0; round < Rounds; ++round) {
    const uint64_t product = uint64_t{kPhiloxMultiplier} * words.first;
    words = {static_cast<uint32_t>(product >> 32) ^ key ^ words.second, static_cast<uint32_t>(product)};
    key += kPhiloxKeyStep;
  }
  return words;
}

}  // namespace bert
