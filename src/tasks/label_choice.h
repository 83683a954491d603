// Whether a column of labels is classes or scores, what the classes are, and which class a label names.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tasks/label_spelling.h"
#include "tasks/labelled_texts.h"

namespace bert {

using Labels = std::vector<std::string>;  // a head's: the classes' names, or a single one for regression

enum class LabelType { automatic, classes, scores };

Spellings spellings_in(const LabelledTexts& rows);

void require_few_classes(const Labels& names, const std::string& place);
// The places of two names that differ only in case, spaces or leading zeros.
std::optional<std::pair<int, int>> find_look_alikes(const Labels& names);

// For complete rows. It gives `stored`, those of the starting model, where they fit, so that its classifier is kept.
Labels choose_labels(const LabelledTexts& training, const Labels& stored, LabelType type, const std::string& place);

// Refuses scores whose commas could all be either decimal marks or thousands separators.
void require_plain_commas(const LabelledTexts& training, const LabelledTexts& held_out);

// Finds the class that a label names.
class ClassIndex {
 public:
  // Stored names are also found by value, since earlier releases named the class 007 as 7.
  ClassIndex(const Labels& names, LabelType type, bool are_stored);

  std::optional<int> find(const std::string& label) const;
  // Whether each label names a class, and no two different ones name the same.
  bool fits(const Spellings& labels) const;
  // Warns if a label names a class that is written otherwise, and refuses two different ones that name the same.
  void check(const Spellings& labels, const std::string& place) const;

 private:
  std::string identity(const std::string& label) const;

  Labels names_;
  bool is_literal_;
  bool are_stored_;
  bool has_numbers_ = false;
  std::map<std::string, int> by_spelling_;
};

}  // namespace bert
