#include "text/bulk_encoder.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <cstring>

namespace bert {
namespace {

constexpr int kShortSetBits = 16;
constexpr int kLongSetBits = 14;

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

// The index of the first entry of the key's set.
template <size_t Words>
size_t set_of(const Key<Words>& key, int bits) {
  uint64_t hash = 0;
  for (const uint64_t word : key) hash = (std::rotl(hash, 29) ^ word) * 0x9E3779B97F4A7C15;
  return hash >> (64 - bits) << 1;
}

bool has_any(const std::vector<std::string>& spellings, bool (*holds)(unsigned char)) {
  return std::ranges::any_of(spellings, [&](const std::string& text) { return std::ranges::any_of(text, holds); });
}

}  // namespace

BulkEncoder::BulkEncoder(const Tokenizer& tokenizer)
    : tokenizer_(tokenizer),
      work_(tokenizer.vocabulary()),
      // An added token that is sought in the normalised text must not be cut first.
      splits_at_spaces_(!has_any(tokenizer.normalized_.spellings(), [](unsigned char byte) { return byte <= ' '; })),
      finder_(tokenizer.vocabulary().rules.kind == TokenizerKind::wordpiece &&
              !has_any(tokenizer.normalized_.spellings(), [](unsigned char byte) { return std::ispunct(byte) != 0; })),
      short_words_(2 << kShortSetBits),
      long_words_(2 << kLongSetBits) {}

void BulkEncoder::make_room(size_t ids, size_t lines) {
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

// For a word that is not the first of its short set. A word moves to the front when it is met for the second time,
// so that the many that come only once do not push out the common ones.
void BulkEncoder::encode_missed(std::string_view word) {
  const auto recall = [&]<size_t Words>(std::vector<Entry<Words>>& entries, int bits) {
    if (word.size() >= sizeof(Key<Words>)) return false;
    const Key<Words> key = key_of<Words>(word);
    Entry<Words>* set = &entries[set_of(key, bits)];
    if (set[1].key == key) std::swap(set[0], set[1]);
    if (set[0].key != key) return false;
    make_room(set[0].ids.size(), 0);
    std::ranges::copy(set[0].ids, &ids_[id_count_]);
    id_count_ += set[0].count;
    return true;
  };
  if (recall(short_words_, kShortSetBits) || recall(long_words_, kLongSetBits)) return;

  const size_t first = id_count_;
  encode_uncached(word);
  const auto remember = [&]<size_t Words>(std::vector<Entry<Words>>& entries, int bits) {
    Entry<Words> entry{.count = static_cast<int32_t>(id_count_ - first)};
    if (word.size() >= sizeof(entry.key) || entry.count > std::ssize(entry.ids)) return false;
    entry.key = key_of<Words>(word);
    std::copy_n(ids_.data() + first, entry.count, entry.ids.begin());
    Entry<Words>* set = &entries[set_of(entry.key, bits)];
    set[set[0].key.back() == 0 ? 0 : 1] = entry;
    return true;
  };
  if (!remember(short_words_, kShortSetBits)) remember(long_words_, kLongSetBits);
}

void BulkEncoder::encode_words(std::string_view text, const char* readable_end) {
  while (!text.empty()) {
    const char* const start = text.data();
    text.remove_prefix(finder_.scan(text));
    const uint32_t* const begins = finder_.begins();
    const uint32_t* const ends = finder_.ends();
    const size_t count = finder_.size();
    size_t readable = count;
    while (readable > 0 && readable_end - (start + begins[readable - 1]) < 16) --readable;

    for (size_t word = 0; word < count; ++word) {
      make_room(4 * (count - word), count - word);
      // Nearly every word is served by this loop, whose only branch is the miss.
      const ShortEntry* const entries = short_words_.data();
      int32_t* const ids = ids_.data();
      uint32_t* const line_ends = line_ends_.data();
      size_t id_count = id_count_;
      size_t line_count = line_count_;
      for (; word < readable; ++word) {
        const Key<2> key = short_key(start + begins[word], ends[word] - begins[word]);
        const ShortEntry& entry = entries[set_of(key, kShortSetBits)];
        if (((entry.key[0] ^ key[0]) | (entry.key[1] ^ key[1])) != 0) break;
        std::memcpy(ids + id_count, reinterpret_cast<const char*>(&entry) + sizeof(key), 16);
        line_ends[line_count] = id_count;
        line_count += key[0] == '\n' ? 1 : 0;
        id_count += entry.count;
      }
      id_count_ = id_count;
      line_count_ = line_count;
      if (word == count) break;
      const std::string_view missed(start + begins[word], ends[word] - begins[word]);
      if (missed == "\n") line_ends_[line_count_++] = id_count_;
      encode_missed(missed);
    }
  }
}

BulkEncoder::Lines BulkEncoder::encode(std::string_view text) {
  id_count_ = line_count_ = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const Token added = tokenizer_.literal_.find(rest);
    const std::string_view plain = rest.substr(0, added.span.begin);
    splits_at_spaces_ ? encode_words(plain, text.data() + text.size()) : encode_lines(plain);
    make_room(1, 0);
    if (added.id != Trie::kNoId) ids_[id_count_++] = added.id;
    rest.remove_prefix(added.span.end);
  }
  return {{ids_.data(), id_count_}, {line_ends_.data(), line_count_}};
}

}  // namespace bert
