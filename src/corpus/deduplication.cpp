#include "corpus/deduplication.h"

#include <xxhash.h>

#include <algorithm>
#include <deque>
#include <memory>
#include <set>

#include "core/log.h"
#include "core/progress.h"

namespace bert {
namespace {

// A hash of the tokens in the upper 88 bits, and the document's number below. Among a billion different documents, the
// chance that any two have the same hash is about 1 in 600 million.
__extension__ using DocumentKey = unsigned __int128;
constexpr int kNumberBits = 40;
constexpr DocumentKey kNumberMask = (DocumentKey{1} << kNumberBits) - 1;

// A deque grows without a second copy.
std::deque<DocumentKey> hash_documents(const Spool& spool) {
  std::deque<DocumentKey> keys;
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(), XXH3_freeState);
  XXH3_128bits_reset(state.get());
  SpoolReader reader(spool);
  std::vector<int32_t> tokens;
  for (SpooledDocument document; reader.next(document); tokens.clear()) {
    reader.append_tokens(document, tokens);
    XXH3_128bits_update(state.get(), tokens.data(), tokens.size() * sizeof(int32_t));
    if (document.is_cut) continue;
    const XXH128_hash_t hash = XXH3_128bits_digest(state.get());
    keys.push_back(((DocumentKey{hash.high64} << 64 | hash.low64) & ~kNumberMask) | keys.size());
    XXH3_128bits_reset(state.get());
  }
  return keys;
}

// By document.
std::vector<bool> find_repeats(const Spool& spool) {
  std::deque<DocumentKey> keys = hash_documents(spool);
  uint16_t comparisons = 0;
  std::ranges::sort(keys, [&](DocumentKey left, DocumentKey right) {
    if (++comparisons == 0) progress::tick();  // sorting a billion takes minutes
    return left < right;
  });
  std::vector<bool> is_repeat(keys.size());
  for (size_t i = 1; i < keys.size(); ++i) {
    if (keys[i] >> kNumberBits == keys[i - 1] >> kNumberBits)
      is_repeat[static_cast<size_t>(keys[i] & kNumberMask)] = true;
  }
  return is_repeat;
}

Spool copy_without(const Spool& spool, const std::vector<bool>& is_dropped, int64_t file) {
  constexpr size_t kEntryTokens = 1 << 17;
  Spool kept{spool.folder, spool.is_narrow};
  SpoolWriter writer(kept, file);
  std::vector<SpoolEntry> entries;
  std::vector<int32_t> ids;
  std::vector<uint32_t> line_ends;
  const auto flush = [&] {
    entries.push_back(writer.add(0, std::ssize(entries), {ids, line_ends}));
    ids.clear();
    line_ends.clear();
  };
  SpoolReader reader(spool);
  size_t number = 0;
  for (SpooledDocument document; reader.next(document); number += document.is_cut ? 0 : 1) {
    if (is_dropped[number]) continue;
    for (const int32_t end : document.sentence_ends) line_ends.push_back(ids.size() + end);
    reader.append_tokens(document, ids);
    if (!document.is_cut) line_ends.push_back(ids.size());
    if (ids.size() >= kEntryTokens) flush();
  }
  flush();
  kept.set_entries(std::move(entries));
  return kept;
}

}  // namespace

Spool without_repeats(const Spool& spool) {
  const std::vector<bool> is_repeat = find_repeats(spool);
  const int64_t repeats = std::count(is_repeat.begin(), is_repeat.end(), true);
  Spool kept = spool;
  if (repeats > 0) {
    std::set<int64_t> files;
    for (const SpoolEntry& entry : spool.entries) files.insert(entry.file);
    kept = copy_without(spool, is_repeat, *files.rbegin() + 1);
    for (const int64_t file : files) std::filesystem::remove(spool.path_of(file));
  }
  log::info("dropped {} of the {} documents as repeats, with {} tokens", repeats, is_repeat.size(),
            spool.tokens() - kept.tokens());
  return kept;
}

}  // namespace bert
