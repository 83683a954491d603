// Chooses the scoring script that suits the language of the questions.
#pragma once

#include <optional>
#include <string>

#include "tasks/squad_file.h"
#include "tasks/squad_marks.h"

namespace bert {

struct ScorerChoice {
  // Without `wanted`, it goes by the files' version and by the writing of the contexts.
  static ScorerChoice of(const SquadData& data, std::optional<SquadScorer> wanted);
  // Such as "KorQuAD 1.0".
  std::string name(bool is_version_2) const;

  SquadScorer scorer = SquadScorer::squad;
  std::string misfit;  // if not empty, why the scores cannot be compared with published ones
};

}  // namespace bert
