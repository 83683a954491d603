#include "tasks/squad_language.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <utility>

#include "core/errors.h"
#include "core/progress.h"
#include "tokenizer/unicode.h"

namespace bert {
namespace {

// `spaced` is any writing in which spaces set the words apart, as SQuAD's script assumes.
enum class Writing { spaced, korean, chinese, japanese, thai, lao, tibetan, burmese, khmer };

constexpr std::array kWritingNames = {"a language with spaces between its words",
                                      "Korean",
                                      "Chinese",
                                      "Japanese",
                                      "Thai",
                                      "Lao",
                                      "Tibetan",
                                      "Burmese",
                                      "Khmer"};

struct WritingRange {
  char32_t first;
  char32_t last;
  Writing writing;
};

constexpr WritingRange kWritingRanges[] = {{0x0E00, 0x0E7F, Writing::thai},     {0x0E80, 0x0EFF, Writing::lao},
                                           {0x0F00, 0x0FFF, Writing::tibetan},  {0x1000, 0x109F, Writing::burmese},
                                           {0x1100, 0x11FF, Writing::korean},   {0x1780, 0x17FF, Writing::khmer},
                                           {0x3041, 0x30FA, Writing::japanese}, {0xAC00, 0xD7A3, Writing::korean}};

Writing writing_of_letter(char32_t code) {
  for (const WritingRange& range : kWritingRanges) {
    if (code >= range.first && code <= range.last) return range.writing;
  }
  return (unicode::traits_of(code) & unicode::kCjk) != 0 ? Writing::chinese : Writing::spaced;
}

Writing commonest(const std::map<Writing, int64_t>& counts) {
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
}

Writing writing_of(std::string_view text) {
  std::map<Writing, int64_t> weights = {{Writing::spaced, 0}};
  while (!text.empty()) {
    const auto [code, bytes] = unicode::decode(text);
    text.remove_prefix(bytes);
    if (code < 128 && std::isalpha(static_cast<int>(code)) == 0) continue;
    if ((unicode::traits_of(code) & (unicode::kSpace | unicode::kPunctuation)) != 0) continue;
    // Such a character says about as much as three letters, and foreign names must not outweigh it.
    const Writing writing = writing_of_letter(code);
    weights[writing] +=
        writing == Writing::chinese || writing == Writing::korean || writing == Writing::japanese ? 3 : 1;
  }
  // Japanese is written with Chinese characters too, and so at times is Korean.
  for (const Writing host : {Writing::japanese, Writing::korean}) {
    if (4 * weights[host] > weights[Writing::chinese]) weights[host] += std::exchange(weights[Writing::chinese], 0);
  }
  return commonest(weights);
}

Writing writing_for(SquadScorer scorer) {
  if (scorer == SquadScorer::korquad) return Writing::korean;
  return scorer == SquadScorer::cmrc ? Writing::chinese : Writing::spaced;
}

}  // namespace

ScorerChoice ScorerChoice::of(const SquadData& data, std::optional<SquadScorer> wanted) {
  std::vector<Writing> writings;
  for (const std::string& context : data.contexts) {
    writings.push_back(writing_of(context));
    progress::tick();
  }
  std::map<Writing, int64_t> questions;
  for (const Question& question : data.questions) ++questions[writings[question.context]];
  const auto suits = [&](SquadScorer scorer) {
    if (scorer == SquadScorer::korquad && data.is_korquad) return true;
    return 10 * questions[writing_for(scorer)] >= 9 * std::ssize(data.questions);
  };

  ScorerChoice choice{wanted.value_or(suits(SquadScorer::korquad) ? SquadScorer::korquad
                                      : suits(SquadScorer::cmrc)  ? SquadScorer::cmrc
                                                                  : SquadScorer::squad)};
  if (!suits(choice.scorer)) {
    questions.erase(writing_for(choice.scorer));
    const Writing other = commonest(questions);
    choice.misfit = fmt::format("{} of {} questions are in {}, for which that script was not made", questions[other],
                                data.questions.size(), kWritingNames.at(static_cast<size_t>(other)));
  } else if (data.is_version_2 && choice.scorer != SquadScorer::squad) {
    choice.misfit = "that script knows no unanswerable questions, so SQuAD 2.0's rules were added for them";
  }
  return choice;
}

std::string ScorerChoice::name(bool is_version_2) const {
  if (scorer == SquadScorer::korquad) return "KorQuAD 1.0";
  if (scorer == SquadScorer::cmrc) return "CMRC 2018";
  return is_version_2 ? "SQuAD 2.0" : "SQuAD 1.1";
}

}  // namespace bert
