#include "tasks/text_losses.h"

#include <algorithm>
#include <cmath>

#include "core/log.h"

namespace bert {

void UnknownTokens::add(std::span<const int32_t> ids) {
  tokens_ += std::ssize(ids);
  unknown_ += std::ranges::count(ids, tokenizer_.unk_id());
}

void UnknownTokens::warn(const char* data) const {
  constexpr double kMostUnknown = 0.02;  // as in bert_data encode
  const double share = static_cast<double>(unknown_) / static_cast<double>(std::max<int64_t>(tokens_, 1));
  if (share <= kMostUnknown) return;
  log::warn(
      "{:.4g}% of the tokens of {} are [UNK], so the model cannot read them. Use a model whose vocabulary suits the "
      "text's language and case, or put spaces where the model's own text had them, as between DNA's k-mers. "
      "bert_data tokenize shows how a text is split",
      std::round(1000 * share) / 10, data);
}

void CutTexts::add(size_t tokens, size_t room) {
  ++texts_;
  tokens_ += tokens;
  if (tokens <= room) return;
  ++cut_texts_;
  cut_tokens_ += tokens - room;
}

void CutTexts::tell(const std::string& texts, const char* key, int64_t limit) const {
  if (cut_texts_ == 0) return;
  const std::string message =
      fmt::format("{} of {} {} were cut to {}, {} tokens, which loses {:.1f}% of their text", cut_texts_, texts_, texts,
                  key, limit, 100 * static_cast<double>(cut_tokens_) / static_cast<double>(tokens_));
  if (2 * cut_texts_ > texts_) {
    log::warn("{}. Raise {} as far as the model allows, or shorten them yourself", message, key);
  } else {
    log::info("{}", message);
  }
}

}  // namespace bert
