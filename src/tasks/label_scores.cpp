#include "tasks/label_scores.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace bert {
namespace {

double ratio_or_zero(double numerator, double denominator) { return denominator > 0 ? numerator / denominator : 0; }

double dot(std::span<const double> a, std::span<const double> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

std::vector<double> centred(std::span<const double> values) {
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  std::vector<double> result(values.begin(), values.end());
  for (double& value : result) value -= mean;
  return result;
}

double correlation(std::span<const double> first, std::span<const double> second) {
  const std::vector<double> a = centred(first);
  const std::vector<double> b = centred(second);
  return ratio_or_zero(dot(a, b), std::sqrt(dot(a, a) * dot(b, b)));
}

// Equal values share the mean of their places.
std::vector<double> ranks(std::span<const double> values) {
  std::vector<double> sorted(values.begin(), values.end());
  std::ranges::sort(sorted);
  std::vector<double> result;
  for (const double value : values) {
    const auto equal = std::ranges::equal_range(sorted, value);
    result.push_back(static_cast<double>((equal.begin() - sorted.begin()) + (equal.end() - sorted.begin())) / 2);
  }
  return result;
}

}  // namespace

Matches& Matches::operator+=(const Matches& more) {
  predicted += more.predicted;
  actual += more.actual;
  right += more.right;
  return *this;
}

double Matches::precision() const { return ratio_or_zero(right, predicted); }
double Matches::recall() const { return ratio_or_zero(right, actual); }
double Matches::f1() const { return ratio_or_zero(2 * right, predicted + actual); }

NamedValues Matches::named(const std::string& prefix) const {
  return {{prefix + "precision", precision()},
          {prefix + "recall", recall()},
          {prefix + "f1", f1()},
          {prefix + "total", actual}};
}

NamedValues classification_scores(std::span<const int> predicted, std::span<const int> truth, int classes) {
  std::vector<double> guessed(classes), actual(classes), right(classes);
  for (size_t i = 0; i < truth.size(); ++i) {
    ++guessed[predicted[i]];
    ++actual[truth[i]];
    right[truth[i]] += predicted[i] == truth[i] ? 1 : 0;
  }
  double f1_sum = 0;
  double f1_count = 0;
  for (int label = classes == 2 ? 1 : 0; label < classes; ++label) {
    f1_sum += Matches{guessed[label], actual[label], right[label]}.f1();
    f1_count += guessed[label] + actual[label] > 0 ? 1 : 0;
  }
  const auto all = static_cast<double>(truth.size());
  const double correct = std::accumulate(right.begin(), right.end(), 0.0);
  const double spreads = std::sqrt((all * all - dot(guessed, guessed)) * (all * all - dot(actual, actual)));
  return {{"accuracy", correct / all},
          {"f1", ratio_or_zero(f1_sum, f1_count)},
          {"matthews_correlation", ratio_or_zero(correct * all - dot(guessed, actual), spreads)}};
}

NamedValues regression_scores(std::span<const double> predicted, std::span<const double> truth) {
  double squares = 0;
  for (size_t i = 0; i < truth.size(); ++i) squares += (predicted[i] - truth[i]) * (predicted[i] - truth[i]);
  return {{"mse", squares / static_cast<double>(truth.size())},
          {"pearson", correlation(predicted, truth)},
          {"spearmanr", correlation(ranks(predicted), ranks(truth))}};
}

}  // namespace bert
