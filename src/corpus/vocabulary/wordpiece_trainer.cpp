#include "corpus/vocabulary/wordpiece_trainer.h"

#include <algorithm>
#include <queue>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "core/log.h"
#include "core/progress.h"
#include "corpus/text_losses.h"
#include "tokenizer/unicode.h"

namespace bert {
namespace {

constexpr size_t kMaxLetters = 12'000'000;  // in the words that are trained on: it bounds the memory

// Calls `visit` with each character's token: "##" comes before all but the first.
template <class Visit>
void for_each_letter(std::string_view word, const Visit& visit) {
  for (std::string prefix; !word.empty(); prefix = "##") {
    const size_t bytes = unicode::decode(word).bytes;
    visit(prefix.append(word.substr(0, bytes)));
    word.remove_prefix(bytes);
  }
}

// The commonest characters, in the order of their bytes. They leave half of a large vocabulary to longer pieces.
std::vector<std::string> choose_alphabet(const std::vector<WordCount>& words, size_t room) {
  std::unordered_map<std::string, int64_t> counts;
  for (const WordCount& word : words) {
    for_each_letter(word.word, [&](const std::string& letter) { counts[letter] += word.count; });
  }
  // Other text will have a letter at the start of a word that this text has only inside one.
  for (const auto& [letter, count] : std::unordered_map(counts)) {
    if (letter.starts_with("##")) counts.try_emplace(letter.substr(2), 0);
  }
  std::vector<std::pair<int64_t, std::string>> ranked;
  ranked.reserve(counts.size());
  for (const auto& [letter, count] : counts) ranked.emplace_back(-count, letter);
  std::ranges::sort(ranked);
  ranked.resize(std::min({ranked.size(), room, std::max<size_t>(room / 2, 256)}));
  std::vector<std::string> alphabet(ranked.size());
  std::ranges::transform(ranked, alphabet.begin(), [](const auto& item) { return item.second; });
  std::ranges::sort(alphabet);
  return alphabet;
}

class Merger {
 public:
  Merger(std::vector<std::string> tokens, const std::vector<WordCount>& words) : tokens_(std::move(tokens)) {
    for (size_t id = 0; id < tokens_.size(); ++id) ids_[tokens_[id]] = static_cast<int32_t>(id);
    for (const auto& [spelling, count] : words) {
      const size_t first = symbols_.size();
      bool is_known = true;
      for_each_letter(spelling, [&](const std::string& letter) {
        const auto id = ids_.find(letter);
        is_known &= id != ids_.end();
        if (is_known) symbols_.push_back(id->second);
      });
      if (!is_known) symbols_.resize(first);
      words_.push_back({count, static_cast<uint32_t>(first), static_cast<uint32_t>(symbols_.size() - first)});
      for (size_t i = first + 1; i < symbols_.size(); ++i) note(symbols_[i - 1], symbols_[i], words_.size() - 1, count);
    }
    enqueue_risen();
  }

  std::vector<std::string> grow_to(size_t size) && {
    while (tokens_.size() < size && !queue_.empty()) {
      const auto [count, inverted_key] = queue_.top();
      queue_.pop();
      // The queue is not updated when a count falls, so its top is checked against the true count here.
      const int64_t current = pairs_[~inverted_key].count;
      if (current == count) {
        merge(~inverted_key);
      } else if (current > 0) {
        queue_.emplace(current, inverted_key);
      }
    }
    return std::move(tokens_);
  }

 private:
  struct Word {
    int64_t count;
    uint32_t first;  // in symbols_
    uint32_t size;
  };
  struct Pair {
    int64_t count = 0;
    std::vector<uint32_t> words;  // that have held it
    bool has_risen = false;
  };

  void note(int32_t left, int32_t right, size_t word, int64_t change) {
    const uint64_t key = static_cast<uint64_t>(left) << 32 | static_cast<uint32_t>(right);
    Pair& pair = pairs_[key];
    pair.count += change;
    if (change < 0) return;
    if (pair.words.empty() || pair.words.back() != word) pair.words.push_back(word);
    if (!std::exchange(pair.has_risen, true)) risen_.push_back(key);
  }

  void enqueue_risen() {
    for (const uint64_t key : std::exchange(risen_, {})) {
      Pair& pair = pairs_[key];
      pair.has_risen = false;
      if (pair.count > 0) queue_.emplace(pair.count, ~key);
    }
  }

  void merge(uint64_t key) {
    const auto left = static_cast<int32_t>(key >> 32);
    const auto right = static_cast<int32_t>(key);
    // Two different pairs may spell the same token.
    const auto [entry, is_new] = ids_.try_emplace(tokens_[left] + tokens_[right].substr(2), tokens_.size());
    if (is_new) tokens_.push_back(entry->first);
    const int32_t merged = entry->second;
    for (const uint32_t index : std::exchange(pairs_[key].words, {})) {
      Word& word = words_[index];
      const std::span<int32_t> symbols(&symbols_[word.first], word.size);
      const auto replace = [&](int32_t a, int32_t b, int32_t new_a, int32_t new_b) {
        note(a, b, index, -word.count);
        note(new_a, new_b, index, word.count);
      };
      word.size = 0;
      for (size_t i = 0; i < symbols.size(); ++i) {
        const bool matches = i + 1 < symbols.size() && symbols[i] == left && symbols[i + 1] == right;
        if (matches && word.size > 0) replace(symbols[word.size - 1], left, symbols[word.size - 1], merged);
        if (matches && i + 2 < symbols.size()) replace(right, symbols[i + 2], merged, symbols[i + 2]);
        symbols[word.size++] = matches ? merged : symbols[i];
        i += matches ? 1 : 0;
      }
    }
    pairs_[key].count = 0;
    enqueue_risen();
    progress::tick();
  }

  std::vector<std::string> tokens_;
  std::unordered_map<std::string, int32_t> ids_;
  std::vector<int32_t> symbols_;
  std::vector<Word> words_;
  std::unordered_map<uint64_t, Pair> pairs_;
  std::vector<uint64_t> risen_;
  // The key is inverted so that, of equal counts, the pair of earlier tokens wins.
  std::priority_queue<std::pair<int64_t, uint64_t>> queue_;
};

// One letter that has no token makes its whole word unknown.
void warn_of_missing_letters(const std::vector<WordCount>& words, const std::vector<std::string>& tokens) {
  const std::unordered_set<std::string> known(tokens.begin(), tokens.end());
  int64_t letters = 0;
  int64_t lost = 0;
  for (const WordCount& word : words) {
    int64_t own = 0;
    bool is_known = true;
    for_each_letter(word.word, [&](const std::string& letter) {
      own += word.count;
      is_known = is_known && known.contains(letter);
    });
    letters += own;
    lost += is_known ? 0 : own;
  }
  const double share = static_cast<double>(lost) / static_cast<double>(std::max<int64_t>(letters, 1));
  if (share <= kMuchLost) return;
  log::warn(
      "{:.0f}% of the text is lost: its words have characters for which there is no room, and become [UNK]. "
      "Raise --size",
      100 * share);
}

}  // namespace

std::vector<std::string> train_wordpiece(std::vector<WordCount> words, size_t size) {
  std::vector<std::string> tokens = {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"};
  for (std::string& letter : choose_alphabet(words, size - tokens.size())) tokens.push_back(std::move(letter));
  warn_of_missing_letters(words, tokens);
  size_t letters = 0;
  const auto is_past_limit = [&](const WordCount& word) { return (letters += word.word.size()) > kMaxLetters; };
  words.erase(std::ranges::find_if(words, is_past_limit), words.end());
  Merger merger(std::move(tokens), words);
  words = std::vector<WordCount>();
  return std::move(merger).grow_to(size);
}

}  // namespace bert
