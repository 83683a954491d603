#include "tasks/label_choice.h"

#include <algorithm>

#include "core/errors.h"
#include "core/log.h"
#include "core/text.h"
#include "model/heads/heads.h"

namespace bert {
namespace {

constexpr size_t kMaxClasses = 50'000;

const std::string& place_of_label(const LabelledTexts& rows, const std::string& label) {
  return std::ranges::find(rows, label, &LabelledText::label)->place;
}

// For sorting classes, among which 1,000 is a thousand.
std::optional<double> class_number(std::string label) {
  if (has_thousands_commas(label)) std::erase(label, ',');
  return label_as_number(label);
}

void refuse_lists(const LabelledTexts& rows, const Spellings& labels) {
  const std::optional<std::string> list = find_list(labels);
  if (!list) return;
  reject(
      "{}: the label '{}' looks like a list. For several labels in a row, set task: multi_label. "
      "If it is the name of one class, set label_type: classes{}",
      place_of_label(rows, *list), shortened(*list, 100),
      label_as_number(*list) ? ", and if it is a score, task: regression" : "");
}

// A stray cell, such as n/a, would otherwise quietly become a class.
void refuse_odd_labels(const LabelledTexts& rows) {
  const auto is_text = [](const LabelledText& row) { return !class_number(row.label); };
  const auto texts = std::ranges::count_if(rows, is_text);
  if (texts == 0 || 10 * texts > std::ssize(rows)) return;
  const LabelledText& odd = *std::ranges::find_if(rows, is_text);
  reject(
      "{}: the label is '{}', where nearly all others are numbers. Correct or remove the {} such rows, name it under "
      "no_label, or set label_type: classes",
      odd.place, odd.label, texts);
}

bool fractions_mean_scores(const LabelledTexts& rows, const Spellings& labels) {
  const auto fraction = std::ranges::find_if(labels, has_fraction);
  const auto is_number = [](const std::string& label) { return label_as_number(label).has_value(); };
  if (fraction == labels.end() || !std::ranges::all_of(labels, is_number)) return false;
  if (const std::optional<std::string> code = find_section_code(labels)) {
    log::warn(
        "{} has the label '{}', and other rows have '{}', so the labels are taken for classes. Set label_type: classes "
        "to confirm that, or task: regression if they are scores",
        place_of_label(rows, *code), *code, code->substr(0, code->size() - 1));
    return false;
  }
  log::info(
      "the {} different labels are numbers with fractions, such as {}, which chooses regression. If they name classes, "
      "set label_type: classes",
      labels.size(), *fraction);
  return true;
}

// As they are written, but for one class each of 1 and 1.0 among whole numbers, and of True and TRUE.
Labels name_classes(const Spellings& labels, LabelType type) {
  const bool are_numbers =
      std::ranges::all_of(labels, [](const std::string& label) { return class_number(label).has_value(); });
  const bool are_whole = are_numbers && std::ranges::none_of(labels, has_fraction);
  std::map<std::string, std::string> by_identity;
  for (const std::string& label : labels) {
    const bool is_literal = type == LabelType::classes || (label_as_number(label) && !are_whole);
    const std::string identity = is_literal ? label : plain_spelling(label);
    by_identity.emplace(identity, are_whole ? identity : label);
  }
  Labels names;
  for (const auto& [identity, name] : by_identity) names.push_back(name);
  if (are_numbers) std::ranges::stable_sort(names, {}, class_number);
  return names;
}

void warn_of_look_alikes(const LabelledTexts& rows, const Labels& names, const ClassIndex& classes) {
  const auto twins = find_look_alikes(names);
  if (!twins) return;
  const auto first_place = [&](int wanted) {
    return std::ranges::find_if(rows, [&](const auto& row) { return classes.find(row.label) == wanted; })->place;
  };
  log::warn(
      "the labels '{}' ({}) and '{}' ({}) differ only in case, spaces or zeros, and are two classes. If they are "
      "one, write them alike",
      names[twins->first], first_place(twins->first), names[twins->second], first_place(twins->second));
}

void warn_of_lone_examples(const LabelledTexts& rows, const ClassIndex& classes) {
  std::map<std::optional<int>, int64_t> counts;
  for (const LabelledText& row : rows) ++counts[classes.find(row.label)];
  const auto lone = std::ranges::find_if(rows, [&](const auto& row) { return counts[classes.find(row.label)] == 1; });
  if (lone != rows.end())
    log::warn("{} is the only row with the label '{}'. Check that it is meant", lone->place, lone->label);
}

}  // namespace

Spellings spellings_in(const LabelledTexts& rows) {
  Spellings labels;
  for (const LabelledText& row : rows) {
    if (row.is_complete()) labels.insert(row.label);
  }
  return labels;
}

void require_few_classes(const Labels& names, const std::string& place) {
  if (names.size() <= kMaxClasses) return;
  reject("{} has {} different labels, and {} is the most. Check label_column", place, names.size(), kMaxClasses);
}

std::optional<std::pair<int, int>> find_look_alikes(const Labels& names) {
  std::map<std::string, int> by_rough_spelling;
  for (int id = 0; id < std::ssize(names); ++id) {
    const auto [other, is_new] = by_rough_spelling.emplace(rough_spelling(names[id]), id);
    if (!is_new) return std::pair(other->second, id);
  }
  return std::nullopt;
}

Labels choose_labels(const LabelledTexts& training, const Labels& stored, LabelType type, const std::string& place) {
  const Spellings labels = spellings_in(training);
  if (type == LabelType::automatic) {
    refuse_lists(training, labels);
    refuse_odd_labels(training);
  }
  if (type == LabelType::scores || (type == LabelType::automatic && fractions_mean_scores(training, labels))) {
    return is_regression(stored) ? stored : Labels{"score"};
  }
  Labels names = name_classes(labels, type);
  if (names.size() == 1) reject("{} has only the label '{}'. Check label_column", place, names[0]);
  require_few_classes(names, place);
  const ClassIndex classes(names, type, /*are_stored=*/false);
  warn_of_look_alikes(training, names, classes);
  warn_of_lone_examples(training, classes);
  if (stored.size() == names.size() && ClassIndex(stored, type, /*are_stored=*/true).fits(labels)) return stored;
  return names;
}

void require_plain_commas(const LabelledTexts& training, const LabelledTexts& held_out) {
  const LabelledText* doubtful = nullptr;
  for (const LabelledTexts* rows : {&training, &held_out}) {
    for (const LabelledText& row : *rows) {
      if (row.label.find(',') == std::string::npos) continue;
      if (!has_thousands_commas(row.label)) return;
      if (doubtful == nullptr) doubtful = &row;
    }
  }
  if (doubtful == nullptr) return;
  reject(
      "{}: the comma in the label '{}' may mark decimals or thousands. Write scores with a decimal point and no "
      "commas, or set label_type: classes with task: classification",
      doubtful->place, doubtful->label);
}

ClassIndex::ClassIndex(const Labels& names, LabelType type, bool are_stored)
    : names_(names), is_literal_(type == LabelType::classes), are_stored_(are_stored) {
  for (int id = 0; id < std::ssize(names); ++id) {
    by_spelling_.emplace(names[id], id);
    has_numbers_ |= label_as_number(names[id]).has_value();
  }
  for (int id = 0; id < std::ssize(names); ++id) by_spelling_.emplace(identity(names[id]), id);
}

std::string ClassIndex::identity(const std::string& label) const { return is_literal_ ? label : plain_spelling(label); }

std::optional<int> ClassIndex::find(const std::string& label) const {
  auto named = by_spelling_.find(label);
  if (named == by_spelling_.end()) named = by_spelling_.find(identity(label));
  if (named != by_spelling_.end()) return named->second;
  const std::optional<double> number = label_as_number(label);
  if (!number) return std::nullopt;
  if (!has_numbers_) {
    // A published model often names the classes that its data numbers.
    const bool is_index = *number >= 0 && *number < static_cast<double>(names_.size()) && !has_fraction(label);
    return is_index ? std::optional(static_cast<int>(*number)) : std::nullopt;
  }
  if (!are_stored_ || is_literal_) return std::nullopt;
  named = by_spelling_.find(fmt::format("{}", *number));
  return named != by_spelling_.end() ? std::optional(named->second) : std::nullopt;
}

bool ClassIndex::fits(const Spellings& labels) const {
  std::map<int, std::string> taken;
  return std::ranges::all_of(labels, [&](const std::string& label) {
    const std::optional<int> id = find(label);
    return id && taken.emplace(*id, identity(label)).first->second == identity(label);
  });
}

void ClassIndex::check(const Spellings& labels, const std::string& place) const {
  std::map<int, std::string> taken;
  std::string respelt;
  for (const std::string& label : labels) {
    const std::optional<int> id = find(label);
    if (!id || !has_numbers_) continue;
    const std::string& other = taken.emplace(*id, label).first->second;
    if (identity(other) != identity(label)) {
      reject(
          "{} has the labels '{}' and '{}', and the model has one class '{}' for both. Write them alike, or train a "
          "new model",
          place, other, label, names_[*id]);
    }
    if (identity(label) != identity(names_[*id]))
      respelt = fmt::format("'{}' is taken for the model's class '{}'", label, names_[*id]);
  }
  if (!respelt.empty())
    log::warn("{}: labels are matched by value, so that {}. Check that this is meant", place, respelt);
}

}  // namespace bert
