// GLUE's scores, as scikit-learn and SciPy define them. One that is undefined, such as a constant's correlation, is 0.
#pragma once

#include <span>

#include "train/metrics.h"

namespace bert {

// accuracy, f1 (of class 1 if there are two classes, and else the mean over those that occur), matthews_correlation
NamedValues classification_scores(std::span<const int> predicted, std::span<const int> truth, int classes);
// mse, pearson, spearmanr
NamedValues regression_scores(std::span<const double> predicted, std::span<const double> truth);

}  // namespace bert
