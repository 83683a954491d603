// Finds a data set's test and validation splits by the words that Hugging Face's datasets looks for in their paths.
#pragma once

#include <optional>
#include <vector>

#include "core/files.h"

namespace bert {

struct HeldOutMark {
  size_t depth = 0;  // of the folder's or file's name that has the word, counted from 1
  // Whether a training split is named the same way, as wiki.train.txt is beside wiki.test.txt.
  bool has_training_twin = false;
};

// For each absolute path, what marks it as held out from the others. A name with no twin counts only if the word is
// all of it: test.txt does, and blood_test.txt does not.
std::vector<std::optional<HeldOutMark>> find_held_out(const std::vector<Path>& files);

}  // namespace bert
