// Encodes large amounts of text quickly, with a cache of words in front of the tokenizer.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "tokenizer/tokenizer.h"
#include "tokenizer/word_finder.h"

namespace bert {

// It gives the same ids as the Tokenizer, but runs the pipeline only on words that it has not met. Each thread needs
// its own.
class BulkEncoder {
 public:
  // Views that last until the next call.
  struct Lines {
    std::span<const int32_t> ids;
    std::span<const uint32_t> line_ends;  // for each line feed, how many ids come before it
  };

  explicit BulkEncoder(const Tokenizer& tokenizer);
  BulkEncoder(const BulkEncoder&) = delete;
  BulkEncoder& operator=(const BulkEncoder&) = delete;

  // The text is under 1 GiB.
  Lines encode(std::string_view text);

 private:
  // A cached word and its ids. The key is the word, padded with zeros and with its size in the last byte. A word's hash
  // picks a set of two entries, and the word may be in either.
  template <size_t Words>
  struct alignas(16 * Words) Entry {
    std::array<uint64_t, Words> key;
    std::array<int32_t, 2 * Words - 1> ids;
    int32_t count;
  };
  using ShortEntry = Entry<2>;
  using LongEntry = Entry<4>;
  static constexpr int kShortSetBits = 17;
  static constexpr int kLongSetBits = 14;
  struct Cache {
    std::array<ShortEntry, 2 << kShortSetBits> short_words;
    std::array<LongEntry, 2 << kLongSetBits> long_words;
  };
  struct Lookup {
    std::array<uint64_t, 2> key;
    size_t set;
  };

  void encode_lines(std::string_view text);
  void encode_words(std::string_view text, const char* readable_end);
  void prepare_lookups(std::string_view text, const char* readable_end);
  size_t encode_cached(size_t word);
  void encode_missed(std::string_view word, const Lookup& lookup);
  template <size_t Words>
  bool recall(Entry<Words>* set, const std::array<uint64_t, Words>& key);
  template <size_t Words>
  bool remember(Entry<Words>* set, const std::array<uint64_t, Words>& key, size_t first);
  void encode_uncached(std::string_view text);
  void make_room(size_t ids, size_t lines) {
    if (id_count_ + ids > ids_.size() || line_count_ + lines > line_ends_.size()) grow(ids, lines);
  }
  void grow(size_t ids, size_t lines);

  const Tokenizer& tokenizer_;
  Tokenizer::Workspace work_;
  WordCuts cuts_;
  WordFinder finder_;
  std::shared_ptr<Cache> cache_;
  std::vector<Lookup> lookups_;  // for the finder's words
  std::vector<int32_t> ids_;     // these two only grow, and the counts say how much is used
  std::vector<uint32_t> line_ends_;
  size_t id_count_ = 0;
  size_t line_count_ = 0;
};

}  // namespace bert
