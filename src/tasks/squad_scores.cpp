#include "tasks/squad_scores.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <iterator>
#include <numeric>
#include <sstream>

#include "tokenizer/unicode.h"

namespace bert {
namespace {

// These three follow Python: str.isalpha, the regular expression \w, and str.split.
bool is_letter(char32_t point) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(point));
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
}

bool is_in_word(char32_t point) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(point));
  return is_letter(point) || (category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO);
}

bool is_space(char32_t point) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(point));
  return (point >= 0x09 && point <= 0x0D) || (point >= 0x1C && point <= 0x1F) || point == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

std::u32string lower_case(std::string_view text) {
  std::u32string points;
  while (!text.empty()) {
    const auto [point, bytes] = unicode::decode(text);
    points += point;
    text.remove_prefix(bytes);
  }
  std::u32string lower;
  for (size_t i = 0; i < points.size(); ++i) {
    const bool is_final_sigma =
        points[i] == U'\u03A3' && i > 0 && is_letter(points[i - 1]) && !is_letter(points[i + 1]);
    lower += is_final_sigma ? U'\u03C2' : static_cast<char32_t>(utf8proc_tolower(static_cast<int32_t>(points[i])));
    if (points[i] == U'\u0130') lower += U'\u0307';
  }
  return lower;
}

std::vector<std::string> sorted_words(const std::string& normalized) {
  std::istringstream stream(normalized);
  std::vector<std::string> words(std::istream_iterator<std::string>(stream), {});
  std::ranges::sort(words);
  return words;
}

double word_f1(const std::string& predicted, const std::string& gold, bool is_version_2) {
  if (predicted.empty() || gold.empty()) return is_version_2 && predicted == gold ? 1 : 0;
  const std::vector<std::string> ours = sorted_words(predicted);
  const std::vector<std::string> theirs = sorted_words(gold);
  std::vector<std::string> common;
  std::ranges::set_intersection(ours, theirs, std::back_inserter(common));
  return 2 * static_cast<double>(common.size()) / static_cast<double>(ours.size() + theirs.size());
}

using Marks = std::array<double, 2>;  // exact match, F1

Marks mark(const std::string& answer, const Question& question, bool is_version_2) {
  std::vector<std::string> golds;
  golds.reserve(question.answers.size());
  for (const Answer& gold : question.answers) golds.push_back(normalize_answer(gold.text));
  if (is_version_2) std::erase(golds, "");
  if (golds.empty()) golds.emplace_back();
  const std::string predicted = normalize_answer(answer);
  Marks best{};
  for (const std::string& gold : golds) {
    best = {std::max(best[0], predicted == gold ? 1.0 : 0.0),
            std::max(best[1], word_f1(predicted, gold, is_version_2))};
  }
  return best;
}

// Raises the threshold past one question after another, starting from where none is answered.
void add_best_thresholds(const SquadData& data, const std::vector<Prediction>& predictions, NamedValues& scores) {
  std::vector<size_t> order(predictions.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return predictions[i].null_odds; });
  const auto unanswerable = std::ranges::count_if(data.questions, [](const Question& q) { return q.answers.empty(); });
  for (const int kind : {0, 1}) {
    auto score = static_cast<double>(unanswerable);
    double best = score;
    double threshold = 0;
    for (const size_t i : order) {
      const Question& question = data.questions[i];
      const std::string& span = predictions[i].span;
      score += !question.answers.empty() ? mark(span, question, true)[kind] : span.empty() ? 0 : -1;
      if (score <= best) continue;
      best = score;
      threshold = predictions[i].null_odds;
    }
    const std::string key = kind == 0 ? "best_exact" : "best_f1";
    scores.emplace_back(key, 100 * best / static_cast<double>(order.size()));
    scores.emplace_back(key + "_thresh", threshold);
  }
}

}  // namespace

std::string normalize_answer(std::string_view text) {
  std::u32string points = lower_case(text);
  std::erase_if(points, [](char32_t point) { return point < 128 && std::ispunct(static_cast<int>(point)) != 0; });
  for (auto word = points.begin(); word != points.end();) {
    const auto end = std::find_if_not(word, points.end(), is_in_word);
    const std::u32string_view letters(word, end);
    if (letters == U"a" || letters == U"an" || letters == U"the") std::fill(word, end, U' ');
    word = std::find_if(end, points.end(), is_in_word);
  }
  std::string normalized;
  for (size_t i = 0; i < points.size(); ++i) {
    if (is_space(points[i])) continue;
    if (!normalized.empty() && is_space(points[i - 1])) normalized += ' ';
    unicode::append(points[i], normalized);
  }
  return normalized;
}

NamedValues squad_scores(const SquadData& data, const std::vector<Prediction>& predictions, double null_threshold) {
  struct Group {
    std::string prefix;
    Marks sums{};
    double count = 0;
  };
  std::array<Group, 3> groups = {{{""}, {"HasAns_"}, {"NoAns_"}}};
  for (size_t i = 0; i < predictions.size(); ++i) {
    const Question& question = data.questions[i];
    const Marks marks = mark(predictions[i].answer(data.is_version_2, null_threshold), question, data.is_version_2);
    for (Group* group : {groups.data(), &groups[question.answers.empty() ? 2 : 1]}) {
      group->sums = {group->sums[0] + marks[0], group->sums[1] + marks[1]};
      ++group->count;
    }
  }
  NamedValues scores;
  for (const auto& [prefix, sums, count] : groups) {
    if (count == 0) continue;
    scores.emplace_back(prefix + (data.is_version_2 ? "exact" : "exact_match"), 100 * sums[0] / count);
    scores.emplace_back(prefix + "f1", 100 * sums[1] / count);
    if (!data.is_version_2) return scores;
    scores.emplace_back(prefix + "total", count);
  }
  add_best_thresholds(data, predictions, scores);
  return scores;
}

}  // namespace bert
