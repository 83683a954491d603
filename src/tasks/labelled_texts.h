// The examples of a classification or regression task.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/files.h"

namespace bert {

// What the config says. Where it is silent, the names in GLUE's files and other usual ones are looked for.
struct ColumnChoice {
  static constexpr const char* kNoLabels = "none";

  std::vector<std::string> texts;  // one or two
  std::optional<std::string> label;
  std::optional<bool> has_header;
};

struct LabelledText {
  std::string first;
  std::optional<std::string> second;
  std::string label;  // a number in its shortest form, so that 1, 1.0 and 1,0 are one label
  std::string place;
};

std::vector<LabelledText> read_labelled_texts(const std::vector<Path>& files, const ColumnChoice& choice);

// Takes a decimal comma too.
std::optional<double> label_as_number(std::string label);

}  // namespace bert
