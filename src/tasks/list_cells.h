// Cells that hold a list of words, tags or labels, and the names of the classes that such a list numbers.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "tasks/task_tables.h"

namespace bert {

// The items of a typed list, or of text that spells one as JSON, Python or NumPy does: ["a", "b"], ['a', 'b'] or [3 0].
// Nothing for any other cell.
std::optional<Names> list_in(const Cell& cell, const std::string& place);

// The parts between any of the separators, without the spaces around them and without empty ones.
Names split_items(std::string_view text, std::string_view separators);
// The same for one separator of any length but 0.
Names split_at(std::string_view text, std::string_view separator);

// The keys of a task whose rows hold lists of labels.
struct ListOptions {
  static KeyTable<ListOptions> keys();

  SplitChoice splits;
  ColumnChoice columns;
  Names label_names;  // by number
};

// Turns the numbers in a list into the names of their classes.
class ClassNamer {
 public:
  // The config's label_names win over those that the data set `declared`. Either may be absent.
  ClassNamer(const Names& label_names, ClassNames declared);

  // Null if nothing names the classes.
  const ClassNames& names() const { return names_; }
  void name(Names& items, const std::string& place) const;

 private:
  ClassNames names_;
  std::set<std::string> from_config_;
};

}  // namespace bert
