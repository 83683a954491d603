#include "tokenizer/tokenizer.h"

#include <algorithm>

#include "core/errors.h"
#include "tokenizer/unicode.h"

namespace bert {
namespace {

constexpr double kUnknownPenalty = 10;  // SentencePiece's, below the rarest piece

template <class IdOf>
Trie trie_of(std::span<const std::string> strings, const IdOf& id_of) {
  std::vector<Trie::Item> items(strings.size());
  for (size_t i = 0; i < items.size(); ++i) items[i] = {strings[i], id_of(i)};
  return Trie(std::move(items));
}

size_t count_letters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

Tokenizer::AddedTokens::AddedTokens(const Vocabulary& vocabulary, bool normalized) {
  Normalizer normalizer(vocabulary.rules);
  std::vector<int32_t> ids;
  for (const AddedToken& added : vocabulary.added) {
    const std::string_view token = vocabulary.tokens[added.id];
    const std::string_view spelling = normalized ? normalizer.normalize(token) : token;
    // A line is encoded alone, so a token with a line end can never match.
    if (added.is_normalized != normalized || spelling.empty() || spelling.find('\n') != std::string::npos) continue;
    spellings_.emplace_back(spelling);
    ids.push_back(added.id);
    first_bytes_.set(static_cast<unsigned char>(spelling[0]));
  }
  trie_ = trie_of(spellings_, [&](size_t i) { return ids[i]; });
}

Token Tokenizer::AddedTokens::find(std::string_view text) const {
  const bool has_one_start = !spellings_.empty() && first_bytes_.count() == 1;  // usually [, and then memchr serves
  for (size_t at = 0; at < text.size() && !spellings_.empty(); ++at) {
    if (has_one_start) at = text.find(spellings_[0][0], at);
    if (at == std::string_view::npos) break;
    if (!first_bytes_[static_cast<unsigned char>(text[at])]) continue;
    const Trie::Match match = trie_.longest_prefix(text.substr(at));
    if (match.bytes > 0) return {match.id, {at, at + match.bytes}};
  }
  return {Trie::kNoId, {text.size(), text.size()}};
}

Tokenizer::Tokenizer(TokenizerFiles files)
    : files_(std::move(files)),
      pieces_(trie_of(std::span(vocabulary().tokens).first(vocabulary().piece_count), narrow<int32_t, size_t>)),
      literal_(vocabulary(), false),
      normalized_(vocabulary(), true) {
  files_.require_complete();
  continuation_ = pieces_.walk("##");
  if (!vocabulary().scores.empty()) unknown_score_ = std::ranges::min(vocabulary().scores) - kUnknownPenalty;
}

Tokenizer Tokenizer::load(const Path& path, const CaseOptions& options) {
  return Tokenizer(TokenizerFiles::load(path, options));
}

// Greedy: the longest piece, then the longest that continues it. One gap makes the whole word unknown.
void Tokenizer::encode_wordpiece(std::string_view word, Workspace& work) const {
  const size_t first = work.tokens.size();
  const size_t most = vocabulary().max_word_letters;
  std::string_view rest = word;
  if (word.size() <= most || count_letters(word) <= most) {
    for (Trie::Node start = Trie::kRoot; !rest.empty(); start = continuation_) {
      const Trie::Match match = pieces_.longest_prefix(rest, start);
      if (match.bytes == 0) break;
      work.tokens.push_back({match.id, work.normalizer.origin_of(rest.substr(0, match.bytes))});
      rest.remove_prefix(match.bytes);
    }
  }
  if (rest.empty()) return;
  work.tokens.resize(first);
  work.tokens.push_back({unk_id(), work.normalizer.origin_of(word)});
}

// The likeliest pieces, by Viterbi. In doubles and with the first of equals, or near ties would differ from ALBERT's.
void Tokenizer::encode_unigram(std::string_view word, Workspace& work) const {
  const size_t prefix = word.starts_with(kWordStart) ? 0 : kWordStart.size();
  const std::string_view text = work.word.assign(kWordStart, 0, prefix).append(word);
  work.best.assign(text.size() + 1, {});
  for (size_t start = 0, letter = 0; start < text.size(); start += letter) {
    letter = unicode::decode(text.substr(start)).bytes;
    const auto offer = [&](Trie::Match match, double score) {
      Workspace::Path& path = work.best[start + match.bytes];
      score += work.best[start].score;
      if (path.last.bytes == 0 || score > path.score) path = {score, match};
    };
    bool is_known = false;
    pieces_.for_each_prefix(text.substr(start), Trie::kRoot, [&](Trie::Match match) {
      offer(match, vocabulary().scores[match.id]);
      is_known |= match.bytes == letter;
    });
    if (!is_known) offer({unk_id(), letter}, unknown_score_);
  }
  const size_t first = work.tokens.size();
  for (size_t end = text.size(), start = end; end > 0; end = start) {
    int32_t id = work.best[end].last.id;
    start -= work.best[end].last.bytes;
    if (id == unk_id()) {
      while (start > 0 && work.best[start].last.id == id) start -= work.best[start].last.bytes;
      if (const int32_t whole = pieces_.find(text.substr(start, end - start)); whole != Trie::kNoId) id = whole;
    }
    // A lone ▁ stands where the word's first letter does.
    const size_t from = std::max(start, prefix) - prefix;
    work.tokens.push_back({id, work.normalizer.origin_of(word.substr(from, std::max<size_t>(end - prefix - from, 1)))});
  }
  std::reverse(work.tokens.begin() + static_cast<ptrdiff_t>(first), work.tokens.end());
}

void Tokenizer::encode_plain(std::string_view text, Workspace& work) const {
  const bool is_bert = vocabulary().rules.kind == TokenizerKind::wordpiece;
  for (std::string_view rest = work.normalizer.normalize(text); !rest.empty();) {
    const auto [id, span] = normalized_.find(rest);
    for (const std::string_view word : work.normalizer.words_of(rest.substr(0, span.begin))) {
      is_bert ? encode_wordpiece(word, work) : encode_unigram(word, work);
    }
    if (id != Trie::kNoId) {
      work.tokens.push_back({id, work.normalizer.origin_of(rest.substr(span.begin, span.end - span.begin))});
    }
    rest.remove_prefix(span.end);
  }
}

std::vector<Token> Tokenizer::encode_with_spans(std::string_view text) const {
  Workspace work(vocabulary());
  for (size_t start = 0; start < text.size();) {
    const Token added = literal_.find(text.substr(start));
    const size_t first = work.tokens.size();
    encode_plain(text.substr(start, added.span.begin), work);
    if (added.id != Trie::kNoId) work.tokens.push_back(added);
    for (Token& token : std::span(work.tokens).subspan(first)) {
      token.span = {start + token.span.begin, start + token.span.end};
    }
    start += added.span.end;
  }
  return std::move(work.tokens);
}

std::vector<int32_t> Tokenizer::encode(std::string_view text) const {
  const std::vector<Token> tokens = encode_with_spans(text);
  std::vector<int32_t> ids(tokens.size());
  std::ranges::transform(tokens, ids.begin(), &Token::id);
  return ids;
}

std::string Tokenizer::decode(std::span<const int32_t> ids) const {
  const bool is_bert = vocabulary().rules.kind == TokenizerKind::wordpiece;
  const std::string_view sign = is_bert ? "##" : kWordStart;
  std::string text;
  for (const int32_t id : ids) {
    const std::string_view piece = token(id);
    const bool has_sign = piece.starts_with(sign);
    const bool is_apart = is_bert ? !has_sign : has_sign || id == cls_id() || id == sep_id() || id == mask_id();
    if (is_apart && !text.empty()) text += ' ';
    text += piece.substr(has_sign ? sign.size() : 0);
  }
  return text;
}

}  // namespace bert
