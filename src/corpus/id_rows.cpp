#include "corpus/id_rows.h"

#include <algorithm>
#include <array>

#include "core/text.h"

namespace bert {
namespace {

// Shorter runs before a full stop are mostly initials and numbers.
constexpr size_t kLeastSentenceTokens = 4;

bool is_full_stop(std::string_view text) {
  constexpr std::array kStops = {".", "!", "?", "。", "！", "？", "؟", "।"};
  return std::ranges::any_of(kStops, [&](std::string_view stop) { return trim(text).ends_with(stop); });
}

// A digit or a closing mark after a full stop goes on with its sentence, as in 3.5 or "yes."
bool may_open_sentence(std::string_view text) {
  text = trim(text);
  return !text.empty() && (static_cast<unsigned char>(text[0]) >= 0x80 || std::isalpha(text[0]) != 0) &&
         !text.starts_with("”") && !text.starts_with("」");
}

}  // namespace

bool is_added_to_sequences(const Tokenizer& tokenizer, int32_t id) {
  const SpecialIds& special = tokenizer.vocabulary().special;
  return tokenizer.sequence_template().adds(id) || id == special.cls || id == special.sep ||
         (id == special.pad && id != special.unk);
}

IdRowSplitter::IdRowSplitter(const Tokenizer& tokenizer) : roles_(tokenizer.size(), Role::inside_sentence) {
  const Vocabulary& vocabulary = tokenizer.vocabulary();
  for (int32_t id = 0; id < tokenizer.size(); ++id) {
    const std::string text = vocabulary.text_of(id);
    if (may_open_sentence(text) && vocabulary.starts_word(id)) roles_[id] = Role::word_start;
    if (text.find('\n') != std::string::npos || is_full_stop(text)) roles_[id] = Role::full_stop;
    if (is_added_to_sequences(tokenizer, id)) roles_[id] = Role::dropped;
  }
}

void IdRowSplitter::end_document() {
  if (ids_.size() > (line_ends_.empty() ? 0 : line_ends_.back())) line_ends_.insert(line_ends_.end(), 2, ids_.size());
}

BulkEncoder::Lines IdRowSplitter::split(const CorpusChunk& chunk) {
  ids_.clear();
  line_ends_.clear();
  size_t at = 0;
  for (const size_t row_end : chunk.row_ends) {
    for (; at < row_end; ++at) {
      const Role role = roles_[chunk.ids[at]];
      if (role == Role::dropped) {
        end_document();
        continue;
      }
      const size_t sentence = ids_.size() - (line_ends_.empty() ? 0 : line_ends_.back());
      if (role == Role::word_start && sentence >= kLeastSentenceTokens && roles_[ids_.back()] == Role::full_stop) {
        line_ends_.push_back(ids_.size());
      }
      ids_.push_back(chunk.ids[at]);
    }
    end_document();
  }
  return {ids_, line_ends_};
}

}  // namespace bert
