// Stores training samples compactly. A sample is one sequence with its masked positions and its label.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/packed_batch.h"

namespace bert {

// A view of one sequence's record. Records are 32-bit words with no padding, so ranks exchange them as they are:
// a header, the tokens, the masked positions, their true ids, then one byte of token type per token.
class Sample {
 public:
  explicit Sample(const int32_t* record) : record_(record) {}

  int32_t slot() const { return record_[kSlot]; }  // the position in the global batch
  int32_t length() const { return record_[kLength]; }
  int32_t masked_count() const { return record_[kMasked]; }
  int32_t sentence_label() const { return record_[kLabel]; }
  std::span<const int32_t> tokens() const { return words(0, length()); }
  std::span<const int32_t> masked_positions() const { return words(length(), masked_count()); }
  std::span<const int32_t> masked_ids() const { return words(length() + masked_count(), masked_count()); }
  std::span<const uint8_t> types() const {
    return {reinterpret_cast<const uint8_t*>(record_ + kHeader + length() + 2 * masked_count()), tokens().size()};
  }
  std::span<const int32_t> record() const {
    return {record_, static_cast<size_t>(record_words(length(), masked_count()))};
  }

  static int64_t record_words(int64_t length, int64_t masked) {
    return kHeader + length + 2 * masked + (length + 3) / 4;
  }

 private:
  friend class Samples;
  enum Field { kSlot, kLength, kMasked, kLabel, kHeader };

  std::span<const int32_t> words(int32_t first, size_t count) const { return {record_ + kHeader + first, count}; }

  const int32_t* record_;
};

// Records, end to end.
class Samples {
 public:
  Samples() = default;
  explicit Samples(std::vector<int32_t> words);

  int64_t size() const { return std::ssize(starts_); }
  Sample operator[](int64_t index) const { return Sample(words_.data() + starts_[index]); }

  void reserve(int64_t words) { words_.reserve(words); }
  void add(std::span<const int32_t> tokens, std::span<const int32_t> types, std::span<const int32_t> masked_positions,
           std::span<const int32_t> masked_ids, int32_t sentence_label);
  void add(Sample sample, int32_t slot);
  MicroBatchCounts counts() const {
    MicroBatchCounts all;
    for (int64_t i = 0; i < size(); ++i) all = all.with_sequence((*this)[i].length(), (*this)[i].masked_count());
    return all;
  }
  void set_slot(int64_t index, int32_t slot) { words_[starts_[index] + Sample::kSlot] = slot; }

 private:
  std::vector<int32_t> words_;
  std::vector<int64_t> starts_;
};

}  // namespace bert
