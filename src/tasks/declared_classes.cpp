#include "tasks/declared_classes.h"

#include <algorithm>

#include "core/log.h"
#include "core/text.h"
#include "model/heads/heads.h"

namespace bert {
namespace {

// For each declared class, the label of the same name. Empty if one has none.
Labels labels_by_name(const Labels& declared, const Labels& labels) {
  Labels found;
  for (const std::string& name : declared) {
    auto label = std::ranges::find(labels, name);
    if (label == labels.end()) label = std::ranges::find(labels, to_lower(name), to_lower);
    if (label == labels.end() || std::ranges::count(found, *label) > 0) return {};
    found.push_back(*label);
  }
  return found;
}

// As a model has them that was trained on numbers, here or by transformers.
bool are_only_numbered(const Labels& labels) {
  for (size_t id = 0; id < labels.size(); ++id) {
    if (labels[id] != std::to_string(id) && labels[id] != fmt::format("LABEL_{}", id)) return false;
  }
  return true;
}

// For each declared class, its label. Empty if the names must stay as they are.
Labels spellings_for(const Labels& declared, const Labels& labels, const std::string& place) {
  Labels spellings = labels_by_name(declared, labels);
  if (!spellings.empty()) return spellings;
  if (is_regression(labels)) {
    for (size_t id = 0; id < declared.size(); ++id) spellings.push_back(std::to_string(id));
    return spellings;
  }
  const auto is_label = [&](const std::string& name) { return !labels_by_name({name}, labels).empty(); };
  if (labels.size() != declared.size()) return {};
  if (are_only_numbered(labels)) return labels;
  // Some names in common suggest another order, in which numbers would be wrong.
  if (std::ranges::any_of(declared, is_label)) return {};
  log::warn("{} names its classes {}, and the model {}. They are matched by number: check that the order is the same",
            place, list_names(declared), list_names(labels));
  return labels;
}

}  // namespace

Labels choose_declared_labels(const LabelledTexts& rows, const Labels& stored) {
  const ClassNames& declared = rows.front().class_names;
  const auto declares_them = [&](const LabelledText& row) {
    return row.class_names && (row.class_names == declared || *row.class_names == *declared);
  };
  if (!declared || !std::ranges::all_of(rows, declares_them)) return {};
  const bool fits =
      stored.size() == declared->size() && (are_only_numbered(stored) || !labels_by_name(*declared, stored).empty());
  return fits ? stored : *declared;
}

void respell_declared_classes(LabelledTexts& rows, const Labels& labels, const std::string& place) {
  ClassNames declared;
  Labels spellings;
  for (LabelledText& row : rows) {
    if (!row.class_number || row.label.empty()) continue;
    if (!declared || (row.class_names != declared && *row.class_names != *declared)) {
      spellings = spellings_for(*row.class_names, labels, place);
    }
    declared = row.class_names;
    if (!spellings.empty()) row.label = spellings[*row.class_number];
  }
}

}  // namespace bert
