// Tells a file's split from its path, by the words that Hugging Face's datasets looks for.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/files.h"

namespace bert {

constexpr const char* kTrainingSplit = "train";
constexpr const char* kValidationSplit = "validation";
constexpr const char* kTestSplit = "test";

// One of those three, for a word in lower case such as training, dev or eval.
std::optional<std::string> usual_split(std::string_view word);

// From the worst to the best.
enum class SplitMatch {
  none,
  word,     // one word among others, as in c4-train.00000.json
  synonym,  // a whole name with the same meaning, as dev.tsv is for validation
  name,     // a folder's or the file's whole name, but for its number
};

// For these two, `file` is a path within the data set's folder.
SplitMatch match_split(const Path& file, const std::string& split);
// The name by which to ask for the file's split. Nothing if its path has none of the usual words.
std::optional<std::string> split_named_by(const Path& file);

}  // namespace bert
