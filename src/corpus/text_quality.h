// Measures how much of a corpus is unknown tokens or repeated sentences, and warns of it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace bert {

// How many different values there are, in fixed memory. It is exact until half the slots are full; from then on it
// keeps only the hashes below a falling limit, and scales their count. The order of arrival does not matter.
class DistinctCounter {
 public:
  explicit DistinctCounter(size_t slots) : slots_(slots) {}

  void add(uint64_t hash) {
    if (hash <= limit_) insert(hash | 1);
  }
  double count() const;
  // The limit, and then the hashes.
  std::vector<uint64_t> state() const;
  void add_state(std::span<const uint64_t> state);

 private:
  void insert(uint64_t hash);
  void lower_limit(uint64_t limit);

  std::vector<uint64_t> slots_;  // a power of two; 0 is free
  size_t used_ = 0;
  uint64_t limit_ = ~uint64_t{0};
};

// The two signs of text that will not train well: unknown tokens, and repeats.
class TextQuality {
 public:
  struct Counts {
    uint64_t tokens = 0;
    uint64_t unknown = 0;
    uint64_t units = 0;
    uint64_t unreadable_units = 0;
    std::vector<uint64_t> distinct;
  };

  // The more slots, the more exact the share of repeats.
  TextQuality(std::optional<int32_t> unk_id, size_t slots) : unk_id_(unk_id), distinct_(slots) {}

  void add_tokens(std::span<const int32_t> tokens);
  // A sentence or a sequence.
  void add_unit(std::span<const int32_t> tokens);
  // To join what several threads or ranks have seen.
  Counts counts() const { return {tokens_, unknown_, units_, unreadable_units_, distinct_.state()}; }
  void add(const Counts& other);

  double unknown_share() const;
  double duplicate_share() const;
  // `long_words` of the unknown tokens have had a warning of their own.
  void warn(const char* units, int64_t long_words = 0) const;

 private:
  std::optional<int32_t> unk_id_;
  uint64_t tokens_ = 0;
  uint64_t unknown_ = 0;
  uint64_t units_ = 0;
  uint64_t unreadable_units_ = 0;  // wholly unknown, so that equal ids do not show equal text
  DistinctCounter distinct_;
};

}  // namespace bert
