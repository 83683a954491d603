#include "tokenizer/word_model.h"

#include <algorithm>

#include "core/errors.h"
#include "tokenizer/unicode.h"

namespace bert {
namespace {

Trie trie_of_pieces(const Vocabulary& vocabulary) {
  std::vector<Trie::Item> items(vocabulary.piece_count);
  for (size_t id = 0; id < items.size(); ++id) items[id] = {vocabulary.tokens[id], narrow<int32_t>(id)};
  return Trie(items);
}

// Takes the longest piece that starts the word, then the longest ## piece that continues it, and so on. If at some
// point none does, the whole word is unknown.
class WordPiece final : public WordModel {
 public:
  explicit WordPiece(const Vocabulary& vocabulary)
      : pieces_(trie_of_pieces(vocabulary)),
        continuation_(pieces_.walk("##")),
        unk_id_(vocabulary.special.unk.value_or(0)),
        max_letters_(vocabulary.max_word_letters) {}

  void encode(std::string_view word, Scratch& /*scratch*/, std::vector<Token>& tokens) const override {
    const size_t first = tokens.size();
    size_t at = 0;
    if (word.size() <= max_letters_ || unicode::count_characters(word) <= max_letters_) {
      for (Trie::Node start = Trie::kRoot; at < word.size(); start = continuation_) {
        const Trie::Match match = pieces_.longest_prefix(word.substr(at), start);
        if (match.bytes == 0) break;
        tokens.push_back({match.id, {at, at + match.bytes}});
        at += match.bytes;
      }
    }
    if (at == word.size()) return;
    tokens.resize(first);
    tokens.push_back({unk_id_, {0, word.size()}});
  }

  void decode(std::string_view token, bool /*is_special*/, std::string& text) const override {
    const bool continues = token.starts_with("##");
    if (!continues && !text.empty()) text += ' ';
    text += token.substr(continues ? 2 : 0);
  }

 private:
  Trie pieces_;
  Trie::Node continuation_;  // the node after "##"
  int32_t unk_id_;
  size_t max_letters_;
};

// Finds the pieces whose scores have the highest sum, by the Viterbi algorithm. It sums in doubles and keeps the first
// of equal sums, as Hugging Face does: otherwise near ties would give other ids.
class Unigram final : public WordModel {
 public:
  explicit Unigram(const Vocabulary& vocabulary)
      : pieces_(trie_of_pieces(vocabulary)),
        scores_(vocabulary.scores),
        unk_id_(vocabulary.special.unk.value_or(0)),
        unknown_score_(std::ranges::min(scores_) - kUnknownPenalty) {}

  void encode(std::string_view word, Scratch& best, std::vector<Token>& tokens) const override {
    best.assign(word.size() + 1, {});
    for (size_t start = 0, letter = 0; start < word.size(); start += letter) {
      letter = unicode::decode(word.substr(start)).bytes;
      const auto offer = [&](Trie::Match match, double score) {
        Split& split = best[start + match.bytes];
        score += best[start].score;
        if (split.last.bytes == 0 || score > split.score) split = {score, match};
      };
      bool is_known = false;
      pieces_.for_each_prefix(word.substr(start), Trie::kRoot, [&](Trie::Match match) {
        offer(match, scores_[match.id]);
        is_known |= match.bytes == letter;
      });
      if (!is_known) offer({unk_id_, letter}, unknown_score_);
    }
    // Walks back from the word's end. A run of unknown letters becomes one token.
    const size_t first = tokens.size();
    for (size_t end = word.size(), start = end; end > 0; end = start) {
      int32_t id = best[end].last.id;
      start -= best[end].last.bytes;
      if (id == unk_id_) {
        while (start > 0 && best[start].last.id == id) start -= best[start].last.bytes;
        if (const int32_t whole = pieces_.find(word.substr(start, end - start)); whole != Trie::kNoId) id = whole;
      }
      tokens.push_back({id, {start, end}});
    }
    std::reverse(tokens.begin() + static_cast<ptrdiff_t>(first), tokens.end());
  }

  void decode(std::string_view token, bool is_special, std::string& text) const override {
    const bool has_sign = token.starts_with(kWordStart);
    if ((has_sign || is_special) && !text.empty()) text += ' ';
    text += token.substr(has_sign ? kWordStart.size() : 0);
  }

 private:
  static constexpr double kUnknownPenalty = 10;  // SentencePiece scores an unknown letter this far below any piece

  Trie pieces_;
  std::vector<double> scores_;
  int32_t unk_id_;
  double unknown_score_;
};

}  // namespace

std::shared_ptr<const WordModel> WordModel::make(const Vocabulary& vocabulary) {
  switch (vocabulary.rules.kind) {
    case TokenizerKind::wordpiece:
      return std::make_shared<WordPiece>(vocabulary);
    case TokenizerKind::sentencepiece:
      return std::make_shared<Unigram>(vocabulary);
  }
  fail("unknown kind of tokenizer");
}

}  // namespace bert
