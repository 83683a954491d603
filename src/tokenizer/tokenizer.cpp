#include "tokenizer/tokenizer.h"

#include <algorithm>

namespace bert {

Tokenizer::AddedTokens::AddedTokens(const Vocabulary& vocabulary, bool normalized) {
  Normalizer normalizer(vocabulary.pipeline);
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
  std::vector<Trie::Item> items(ids.size());
  for (size_t i = 0; i < items.size(); ++i) items[i] = {spellings_[i], ids[i]};
  trie_ = Trie(items);
}

Token Tokenizer::AddedTokens::find(std::string_view text) const {
  // Usually they all start with [, and a search for one byte is much faster than a loop.
  const bool has_one_start = !spellings_.empty() && first_bytes_.count() == 1;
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
    : files_(std::move(files)), literal_(vocabulary(), false), normalized_(vocabulary(), true) {
  files_.require_runnable();
  model_ = WordModel::make(vocabulary());
}

Tokenizer Tokenizer::load(const Path& path, const CaseOptions& options) {
  return Tokenizer(TokenizerFiles::load(path, options));
}

void Tokenizer::encode_word(const Word& word, Workspace& work) const {
  const size_t first = work.tokens.size();
  const size_t prefix = word.prefix.size();
  model_->encode(prefix == 0 ? word.text : work.word.assign(word.prefix).append(word.text), work.scratch, work.tokens);
  if (!work.needs_spans) return;
  // The model's spans lie in the word. The prefix is not in the text, so a token of it alone gets the first letter's.
  for (Token& token : std::span(work.tokens).subspan(first)) {
    const size_t begin = std::max(token.span.begin, prefix);
    const size_t end = std::max(token.span.end, begin + 1);
    token.span = work.normalizer.origin_of(word.text.substr(begin - prefix, end - begin));
  }
}

void Tokenizer::encode_plain(std::string_view text, Workspace& work) const {
  for (std::string_view rest = work.normalizer.normalize(text); !rest.empty();) {
    const auto [id, span] = normalized_.find(rest);
    for (const Word& word : work.pre_tokenizer.words_of(rest.substr(0, span.begin))) encode_word(word, work);
    if (id != Trie::kNoId) {
      work.tokens.push_back({id, work.normalizer.origin_of(rest.substr(span.begin, span.end - span.begin))});
    }
    rest.remove_prefix(span.end);
  }
}

std::vector<Token> Tokenizer::encode_with_spans(std::string_view text) const {
  Workspace work(vocabulary().pipeline);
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
  std::string text;
  for (const int32_t id : ids) model_->decode(token(id), id == mask_id() || sequence_template().adds(id), text);
  return text;
}

}  // namespace bert
