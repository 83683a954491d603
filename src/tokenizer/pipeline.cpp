#include "tokenizer/pipeline.h"

#include <algorithm>

namespace bert {
namespace {

// The pipeline's first normalizer of this type, or null.
template <class Wanted>
const Wanted* find_step(const Pipeline& pipeline) {
  for (const normalizers::Step& step : pipeline.normalizers) {
    if (const auto* wanted = std::get_if<Wanted>(&step)) return wanted;
  }
  return nullptr;
}

bool replaces_spaces(const normalizers::Step& step) {
  const auto* replace = std::get_if<normalizers::Replace>(&step);
  return replace != nullptr && replace->pattern.find_first_of(U" \t\r\n") != std::u32string::npos;
}

}  // namespace

bool Pipeline::has_replacements() const {
  return find_step<normalizers::Replace>(*this) != nullptr || find_step<normalizers::Precompiled>(*this) != nullptr;
}

bool Pipeline::lowers_case() const {
  return std::ranges::any_of(normalizers, [](const normalizers::Step& step) {
    const auto* bert = std::get_if<normalizers::Bert>(&step);
    return bert != nullptr ? bert->lower_case : std::holds_alternative<normalizers::Lowercase>(step);
  });
}

WordCuts Pipeline::word_cuts() const {
  if (pre_tokenizers.empty() || std::ranges::any_of(normalizers, replaces_spaces)) return WordCuts::none;
  switch (pre_tokenizers.front()) {
    case PreTokenizerStep::whitespace_split:
      return WordCuts::at_spaces;
    case PreTokenizerStep::bert:
      return has_replacements() ? WordCuts::at_spaces : WordCuts::at_spaces_and_punctuation;
    case PreTokenizerStep::metaspace:
      break;
  }
  return WordCuts::none;
}

TextRules TextRules::of(TokenizerKind kind, const Pipeline& pipeline) {
  const auto* bert = find_step<normalizers::Bert>(pipeline);
  const auto* precompiled = find_step<normalizers::Precompiled>(pipeline);
  return {.kind = kind,
          .lower_case = pipeline.lowers_case(),
          .strip_accents =
              (bert != nullptr && bert->strip_accents) || find_step<normalizers::StripAccents>(pipeline) != nullptr,
          .isolate_cjk = bert != nullptr && bert->isolate_cjk,
          .charsmap = precompiled != nullptr ? precompiled->charsmap : ""};
}

Pipeline TextRules::pipeline() const {
  Pipeline result;
  std::vector<normalizers::Step>& steps = result.normalizers;
  switch (kind) {
    case TokenizerKind::wordpiece:
      steps.emplace_back(normalizers::Bert{true, isolate_cjk, strip_accents, lower_case});
      result.pre_tokenizers.push_back(PreTokenizerStep::bert);
      break;
    case TokenizerKind::sentencepiece:
      for (const char32_t* quotes : {U"``", U"''"}) steps.emplace_back(normalizers::Replace{quotes, U"\""});
      if (strip_accents) steps.emplace_back(normalizers::Decompose{unicode::Form::nfkd});
      if (strip_accents) steps.emplace_back(normalizers::StripAccents());
      if (lower_case) steps.emplace_back(normalizers::Lowercase());
      if (!charsmap.empty()) steps.emplace_back(normalizers::Precompiled{charsmap});
      result.pre_tokenizers.push_back(PreTokenizerStep::whitespace_split);
      result.pre_tokenizers.push_back(PreTokenizerStep::metaspace);
      break;
  }
  return result;
}

std::string TextRules::describe() const {
  return std::string(lower_case ? "lower-cased" : "cased") + (strip_accents ? ", accents stripped" : ", accents kept") +
         (kind == TokenizerKind::wordpiece && !isolate_cjk ? ", CJK not split" : "");
}

}  // namespace bert
