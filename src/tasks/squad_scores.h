// SQuAD's exact match and F1, by the rules of its two official scripts and with their keys.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tasks/squad_file.h"
#include "train/metrics.h"

namespace bert {

struct Prediction {
  // In version 2.0, what is answered when `null_odds` exceeds this threshold is nothing.
  std::string answer(bool is_version_2, double threshold) const {
    return is_version_2 && null_odds > threshold ? "" : span;
  }

  std::string span;      // the best one
  double null_odds = 0;  // the score of no answer, less the span's
};

// Lower case, without ASCII punctuation or articles, and with single spaces.
std::string normalize_answer(std::string_view text);

// `predictions` has one for each question.
NamedValues squad_scores(const SquadData& data, const std::vector<Prediction>& predictions, double null_threshold);

}  // namespace bert
