// Exact match and F1 over all questions, by the rules of SQuAD's two official scripts and with their keys.
#pragma once

#include <string>
#include <vector>

#include "tasks/squad_file.h"
#include "tasks/squad_marks.h"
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

// `predictions` has one for each question. Only labelled questions count, and without any there are no scores.
NamedValues squad_scores(const SquadData& data, const std::vector<Prediction>& predictions, double null_threshold,
                         SquadScorer scorer = SquadScorer::squad);

}  // namespace bert
