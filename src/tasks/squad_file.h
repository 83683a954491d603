// SQuAD's JSON, versions 1.1 and 2.0: nested as it was published, or flat as the Hugging Face Hub has it,
// which may also be Parquet, Arrow or MDS.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tasks/task_files.h"

namespace bert {

struct Answer {
  std::string text;
  int64_t start = 0;  // in code points, as the file has it
};

struct Question {
  std::string id;
  std::string text;
  size_t context = 0;           // in SquadData::contexts
  std::vector<Answer> answers;  // none: it cannot be answered, if it is labelled
  bool is_labelled = true;      // false where the answers are withheld, as in a test set
};

struct SquadData {
  static SquadData read(const std::vector<TaskFile>& files);

  std::vector<std::string> contexts;
  std::vector<Question> questions;
  bool is_version_2 = false;
  bool is_korquad = false;  // a file's version says so
};

}  // namespace bert
