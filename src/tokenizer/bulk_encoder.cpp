#include "tokenizer/bulk_encoder.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <cstring>

#include "core/errors.h"
#include "core/memory.h"

namespace bert {
namespace {

constexpr size_t kPrefetchWords = 32;

template <size_t Words>
using Key = std::array<uint64_t, Words>;

// By a word's size: the bits of a short key that hold its bytes. A longer word's key matches no entry.
constexpr auto kKeyMasks = [] {
  std::array<Key<2>, 17> masks{};
  for (size_t size = 0; size < 16; ++size) {
    for (size_t byte = 0; byte < size; ++byte) masks[size][byte / 8] |= uint64_t{0xFF} << byte % 8 * 8;
  }
  return masks;
}();

// Reads 16 bytes, whatever the size.
Key<2> short_key(const char* word, size_t size) {
  Key<2> key;
  std::memcpy(key.data(), word, sizeof(key));
  size = std::min<size_t>(size, 16);
  return {key[0] & kKeyMasks[size][0], (key[1] & kKeyMasks[size][1]) | size << 56};
}

template <size_t Words>
Key<Words> key_of(std::string_view word) {
  Key<Words> key{};
  std::memcpy(key.data(), word.data(), word.size());
  key.back() |= word.size() << 56;
  return key;
}

// The array's own == would call memcmp.
template <size_t Words>
bool are_equal(const Key<Words>& a, const Key<Words>& b) {
  uint64_t difference = 0;
  for (size_t i = 0; i < Words; ++i) difference |= a[i] ^ b[i];
  return difference == 0;
}

// The index of the first entry of the key's set.
template <size_t Words>
size_t set_of(const Key<Words>& key, int bits) {
  uint64_t hash = 0;
  for (const uint64_t word : key) hash = std::rotl(hash, 29) ^ word;
  return hash * 0x9E3779B97F4A7C15 >> (64 - bits) << 1;
}

// An added token that is sought in the normalised text must not be cut apart before it is found.
WordCuts safe_cuts(const Pipeline& pipeline, const std::vector<std::string>& added_tokens) {
  WordCuts cuts = pipeline.word_cuts();
  for (const std::string& token : added_tokens) {
    for (const unsigned char byte : token) {
      if (byte <= ' ') return WordCuts::none;
      if (std::ispunct(byte) != 0) cuts = std::min(cuts, WordCuts::at_spaces);
    }
  }
  return cuts;
}

}  // namespace

BulkEncoder::BulkEncoder(const Tokenizer& tokenizer)
    : tokenizer_(tokenizer),
      work_(tokenizer.vocabulary().pipeline),
      cuts_(safe_cuts(tokenizer.vocabulary().pipeline, tokenizer.normalized_.spellings())),
      finder_(cuts_ == WordCuts::at_spaces_and_punctuation),
      cache_(std::static_pointer_cast<Cache>(map_memory(sizeof(Cache)))) {
  work_.needs_spans = false;
  if (!cache_) fail("there is no memory for a cache of words. Use fewer --threads");
}

void BulkEncoder::grow(size_t ids, size_t lines) {
  if (id_count_ + ids > ids_.size()) ids_.resize(2 * (id_count_ + ids));
  if (line_count_ + lines > line_ends_.size()) line_ends_.resize(2 * (line_count_ + lines));
}

void BulkEncoder::encode_uncached(std::string_view text) {
  work_.tokens.clear();
  tokenizer_.encode_plain(text, work_);
  make_room(work_.tokens.size(), 0);
  for (const Token& token : work_.tokens) ids_[id_count_++] = token.id;
}

void BulkEncoder::encode_lines(std::string_view text) {
  for (size_t end = 0; (end = text.find('\n')) != std::string_view::npos; text.remove_prefix(end + 1)) {
    encode_uncached(text.substr(0, end));
    make_room(0, 1);
    line_ends_[line_count_++] = id_count_;
  }
  encode_uncached(text);
}

// A word moves to the front of its set when it is met for the second time, so that the many that come only once do
// not push out the common ones.
template <size_t Words>
bool BulkEncoder::recall(Entry<Words>* set, const std::array<uint64_t, Words>& key) {
  if (are_equal(set[1].key, key)) std::swap(set[0], set[1]);
  if (!are_equal(set[0].key, key)) return false;
  make_room(set->ids.size(), 0);
  std::ranges::copy(set->ids, &ids_[id_count_]);
  id_count_ += set->count;
  return true;
}

// Caches a word with the ids from `first` on. Returns false if an entry has no room for so many.
template <size_t Words>
bool BulkEncoder::remember(Entry<Words>* set, const std::array<uint64_t, Words>& key, size_t first) {
  if (id_count_ - first > set->ids.size()) return false;
  Entry<Words>& entry = set[set[0].key.back() == 0 ? 0 : 1];
  entry.key = key;
  entry.count = static_cast<int32_t>(id_count_ - first);
  std::copy_n(ids_.data() + first, entry.count, entry.ids.begin());
  return true;
}

// Encodes a word that is not the first entry of its set in the short words' table. A short word with too many ids for
// that table goes into the long words' table. Looking there is slow, so it leaves a sign in the short table, and only
// short words that have a sign are looked for in the long one.
void BulkEncoder::encode_missed(std::string_view word, const Lookup& lookup) {
  ShortEntry* const short_set = &cache_->short_words[lookup.set];
  const Key<2> sign = {lookup.key[0], lookup.key[1] | uint64_t{1} << 63};
  const bool is_short = lookup.key[1] >> 56 < sizeof(Key<2>);
  if (is_short && recall(short_set, lookup.key)) return;
  const auto in_long_table = [&](const auto& use) {
    if (word.size() >= sizeof(Key<4>)) return false;
    const Key<4> key = key_of<4>(word);
    return use(&cache_->long_words[set_of(key, kLongSetBits)], key);
  };
  if ((!is_short || recall(short_set, sign)) &&
      in_long_table([&](auto* set, const auto& key) { return recall(set, key); }))
    return;

  const size_t first = id_count_;
  encode_uncached(word);
  if (is_short && remember(short_set, lookup.key, first)) return;
  if (in_long_table([&](auto* set, const auto& key) { return remember(set, key, first); }) && is_short) {
    remember(short_set, sign, id_count_);
  }
}

// Hashes all the words first, so that encode_cached can prefetch the entries of those ahead.
void BulkEncoder::prepare_lookups(std::string_view text, const char* readable_end) {
  const uint32_t* const begins = finder_.begins();
  const uint32_t* const ends = finder_.ends();
  const size_t count = finder_.size();
  if (lookups_.size() < count + kPrefetchWords) lookups_.resize(count + kPrefetchWords);
  Lookup* const lookups = lookups_.data();
  const auto last_readable = readable_end - text.data() - 16;
  for (size_t word = 0; word < count; ++word) {
    // Near the text's end, 16 bytes cannot be read. Such a word gets a key that matches no entry.
    const Key<2> key = begins[word] <= last_readable ? short_key(text.data() + begins[word], ends[word] - begins[word])
                                                     : Key<2>{0, uint64_t{16} << 56};
    lookups[word] = {key, set_of(key, kShortSetBits)};
  }
}

// Copies the ids of cached words, from `word` on, and returns the first word that misses. Nearly all words pass
// through this loop, so a miss is its only branch.
size_t BulkEncoder::encode_cached(size_t word) {
  const size_t count = finder_.size();
  make_room(4 * (count - word), count - word);
  const Lookup* const lookups = lookups_.data();
  const ShortEntry* const entries = cache_->short_words.data();
  int32_t* const ids = ids_.data();
  uint32_t* const line_ends = line_ends_.data();
  size_t id_count = id_count_;
  size_t line_count = line_count_;
  for (; word < count; ++word) {
    __builtin_prefetch(entries + lookups[word + kPrefetchWords].set);
    const ShortEntry& entry = entries[lookups[word].set];
    if (!are_equal(entry.key, lookups[word].key)) break;
    const bool ends_line = entry.key[0] == '\n';
    const int32_t added = entry.count;
    std::memcpy(ids + id_count, reinterpret_cast<const char*>(&entry) + sizeof(entry.key), 16);
    line_ends[line_count] = id_count;
    line_count += ends_line ? 1 : 0;
    id_count += added;
  }
  id_count_ = id_count;
  line_count_ = line_count;
  return word;
}

void BulkEncoder::encode_words(std::string_view text, const char* readable_end) {
  for (size_t scanned = 0; !text.empty(); text.remove_prefix(scanned)) {
    scanned = finder_.scan(text);
    prepare_lookups(text, readable_end);
    for (size_t word = 0; (word = encode_cached(word)) < finder_.size(); ++word) {
      const std::string_view missed = finder_.word(text, word);
      if (missed == "\n") line_ends_[line_count_++] = id_count_;
      encode_missed(missed, lookups_[word]);
    }
  }
}

BulkEncoder::Lines BulkEncoder::encode(std::string_view text) {
  id_count_ = line_count_ = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const Token added = tokenizer_.literal_.find(rest);
    const std::string_view plain = rest.substr(0, added.span.begin);
    cuts_ == WordCuts::none ? encode_lines(plain) : encode_words(plain, text.data() + text.size());
    make_room(1, 0);
    if (added.id != Trie::kNoId) ids_[id_count_++] = added.id;
    rest.remove_prefix(added.span.end);
  }
  return {{ids_.data(), id_count_}, {line_ends_.data(), line_count_}};
}

}  // namespace bert
