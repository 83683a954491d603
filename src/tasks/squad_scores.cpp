#include "tasks/squad_scores.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace bert {
namespace {

Marks mark(const std::string& answer, const Question& question, bool is_version_2, SquadScorer scorer) {
  std::vector<std::string> golds;
  golds.reserve(question.answers.size());
  for (const Answer& gold : question.answers) golds.push_back(normalize_answer(gold.text, scorer));
  if (is_version_2) std::erase(golds, "");
  const std::string predicted = normalize_answer(answer, scorer);
  if (golds.empty()) return predicted.empty() ? Marks{1, 1} : Marks{};
  Marks best{};
  for (const std::string& gold : golds) {
    const Marks marks = mark_answer(predicted, gold, scorer);
    best = {std::max(best[0], marks[0]), std::max(best[1], marks[1])};
  }
  return best;
}

// Raises the threshold past one question after another, starting from where none is answered.
void add_best_thresholds(const SquadData& data, const std::vector<Prediction>& predictions, SquadScorer scorer,
                         NamedValues& scores) {
  std::vector<size_t> order(predictions.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](size_t i) { return !data.questions[i].is_labelled; });
  std::ranges::stable_sort(order, {}, [&](size_t i) { return predictions[i].null_odds; });
  const auto unanswerable = std::ranges::count_if(order, [&](size_t i) { return data.questions[i].answers.empty(); });
  for (const int kind : {0, 1}) {
    auto score = static_cast<double>(unanswerable);
    double best = score;
    double threshold = 0;
    for (const size_t i : order) {
      const Question& question = data.questions[i];
      const std::string& span = predictions[i].span;
      score += !question.answers.empty() ? mark(span, question, true, scorer)[kind] : span.empty() ? 0 : -1;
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

NamedValues squad_scores(const SquadData& data, const std::vector<Prediction>& predictions, double null_threshold,
                         SquadScorer scorer) {
  struct Group {
    std::string prefix;
    Marks sums{};
    double count = 0;
  };
  std::array<Group, 3> groups = {{{""}, {"HasAns_"}, {"NoAns_"}}};
  for (size_t i = 0; i < predictions.size(); ++i) {
    const Question& question = data.questions[i];
    if (!question.is_labelled) continue;
    const Marks marks =
        mark(predictions[i].answer(data.is_version_2, null_threshold), question, data.is_version_2, scorer);
    for (Group* group : {groups.data(), &groups[question.answers.empty() ? 2 : 1]}) {
      group->sums = {group->sums[0] + marks[0], group->sums[1] + marks[1]};
      ++group->count;
    }
  }
  NamedValues scores;
  if (groups[0].count == 0) return scores;
  for (const auto& [prefix, sums, count] : groups) {
    if (count == 0) continue;
    scores.emplace_back(prefix + (data.is_version_2 ? "exact" : "exact_match"), 100 * sums[0] / count);
    scores.emplace_back(prefix + "f1", 100 * sums[1] / count);
    if (!data.is_version_2) return scores;
    scores.emplace_back(prefix + "total", count);
  }
  add_best_thresholds(data, predictions, scorer, scores);
  return scores;
}

}  // namespace bert
