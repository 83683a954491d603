// Reads the steps' metrics for trouble that a person would notice only much later.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "train/metrics.h"

namespace bert {

class LossWatch {
 public:
  // A warning, once for each climb.
  std::optional<std::string> add(int64_t step, double loss);

 private:
  std::optional<double> smoothed_;
  double lowest_ = 0;
  int64_t lowest_step_ = 0;
  bool has_warned_ = false;
};

// Sums up where the time goes over windows of steps.
class PaceWatch {
 public:
  struct Report {
    std::string summary;
    std::vector<std::string> warnings;  // each kind is given once
  };

  // `hosts` is by rank. `peak_flops` is one device's, or 0.
  PaceWatch(std::vector<std::string> hosts, double peak_flops);

  // A report when a window ends.
  std::optional<Report> add(const StepMetrics& metrics);
  // Of an unfinished window, which is too short to warn from.
  std::optional<std::string> summary() const;

 private:
  struct Window {
    int64_t steps = 0;
    double flops = 0;
    double save_seconds = 0;
    std::vector<RankTimes> ranks;
    std::vector<int64_t> slow_steps;  // by rank
    bool batch_was_growing = false;
  };

  void start_window();
  std::vector<std::string> find_warnings();

  std::vector<std::string> hosts_;
  double peak_flops_;
  double window_seconds_ = 5;  // the first is short, so that a bad launch shows at once
  Window window_;
  std::set<std::string> warned_of_;
};

}  // namespace bert
