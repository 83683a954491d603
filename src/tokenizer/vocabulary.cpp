#include "tokenizer/vocabulary.h"

#include <algorithm>

#include "tokenizer/unicode.h"

namespace bert {

std::optional<int32_t> Vocabulary::find(std::string_view token) const {
  // Of two equal tokens, Hugging Face takes the later.
  const auto found = std::find(tokens.rbegin(), tokens.rend(), token);
  if (found == tokens.rend()) return std::nullopt;
  return static_cast<int32_t>(tokens.rend() - found - 1);
}

bool Vocabulary::is_added(int32_t id) const { return std::ranges::find(added, id, &AddedToken::id) != added.end(); }

bool Vocabulary::starts_word(int32_t id) const {
  const std::string& token = tokens[id];
  switch (rules.kind) {
    case TokenizerKind::wordpiece:
      return !token.starts_with("##");
    case TokenizerKind::sentencepiece:
      if (token.empty() || token.starts_with(kWordStart) || static_cast<size_t>(id) >= piece_count) return true;
      // No space comes before punctuation or Chinese, and a whole Chinese sentence must not count as one word.
      return (unicode::traits_of(unicode::decode(token).code) & (unicode::kPunctuation | unicode::kCjk)) != 0;
  }
  return true;
}

}  // namespace bert
