#include "tasks/label_markers.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "core/errors.h"
#include "core/text.h"

namespace bert {
namespace {

// SNLI and MultiNLI mark under 2% of their rows.
constexpr double kRareShare = 0.05;

// One spelling for -1, -1.0 and -1.000, and one for nan and NaN.
std::string marker_spelling(const std::string& label) {
  const std::optional<double> number = has_thousands_commas(label) ? std::nullopt : label_as_number(label);
  if (number == -1 || number == -100) return fmt::format("{}", *number);
  return to_lower(label) == "nan" ? "nan" : label;
}

bool is_punctuation(const std::string& label) {
  return std::ranges::all_of(label, [](unsigned char letter) { return std::ispunct(letter) != 0; });
}

bool are_of_a_kind(const std::string& marker, const std::string& label) {
  if (label_as_number(marker)) return label_as_number(label).value_or(0) < 0 || label == "+1";
  return is_punctuation(marker) && is_punctuation(label);
}

}  // namespace

Spellings usual_markers_except(const std::vector<std::string>& classes) {
  Spellings markers = {"-1", "-100", "-", "?", "nan"};
  for (const std::string& name : classes) markers.erase(marker_spelling(name));
  return markers;
}

Spellings usual_markers(const LabelledTexts& rows, const std::vector<std::string>& classes) {
  Spellings markers = usual_markers_except(classes);
  std::map<std::string, int64_t> counts;
  Spellings others;
  for (const LabelledText& row : rows) {
    if (row.label.empty()) continue;
    const std::string label = marker_spelling(row.label);
    if (markers.contains(label)) {
      ++counts[label];
    } else {
      others.insert(label);
    }
  }
  if (others.empty() && counts.size() == 1) return markers;  // a test split, whose labels are withheld
  std::erase_if(markers, [&](const std::string& marker) {
    const bool is_common = static_cast<double>(counts[marker]) > kRareShare * static_cast<double>(rows.size());
    return is_common || (counts[marker] > 0 && others.size() == 1) ||
           std::ranges::any_of(others, [&](const std::string& label) { return are_of_a_kind(marker, label); });
  });
  return markers;
}

std::string clear_markers(LabelledTexts& rows, const Spellings& markers) {
  Spellings found;
  std::string first;
  int64_t count = 0;
  for (LabelledText& row : rows) {
    if (!markers.contains(row.label) && !markers.contains(marker_spelling(row.label))) continue;
    if (count++ == 0) first = row.place;
    found.insert(row.label);
    row.label.clear();
  }
  if (count == 0) return "";
  return fmt::format("{} of {} rows have '{}' for no label, first {}", count, rows.size(),
                     join({found.begin(), found.end()}, "' or '"), first);
}

}  // namespace bert
