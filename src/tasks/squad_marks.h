// How one answer is compared with a right one, by the rules of the official scripts.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace bert {

enum class SquadScorer {
  squad,    // F1 counts shared words
  korquad,  // KorQuAD 1.0: shared characters
  cmrc,     // CMRC 2018: the longest shared run of Chinese characters and other words
};

using Marks = std::array<double, 2>;  // exact match, F1

// What an exact match compares. For SQuAD that is lower case, without ASCII punctuation or articles, and with single
// spaces.
std::string normalize_answer(std::string_view text, SquadScorer scorer = SquadScorer::squad);
// What F1 counts in a normalised answer.
std::vector<std::string> answer_units(std::string_view normalized, SquadScorer scorer);
// Both answers are normalised.
Marks mark_answer(const std::string& predicted, const std::string& gold, SquadScorer scorer);

}  // namespace bert
