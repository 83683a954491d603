// The scores of labels, as scikit-learn and SciPy define them. One that is undefined, such as a constant's correlation,
// is 0.
#pragma once

#include <span>

#include "train/metrics.h"

namespace bert {

// How often one label or one type of entity was predicted, was true, and was both.
struct Matches {
  Matches& operator+=(const Matches& more);
  double precision() const;
  double recall() const;
  double f1() const;
  // Those three, and the number of true ones as `total`.
  NamedValues named(const std::string& prefix) const;

  double predicted = 0;
  double actual = 0;
  double right = 0;
};

// accuracy, f1 (of class 1 if there are two classes, and else the mean over those that occur), matthews_correlation
NamedValues classification_scores(std::span<const int> predicted, std::span<const int> truth, int classes);
// mse, pearson, spearmanr
NamedValues regression_scores(std::span<const double> predicted, std::span<const double> truth);

}  // namespace bert
