#pragma once

#include <cstdint>
#include <string>

#include "core/stopwatch.h"

namespace bert {

// One phase's progress, kept below the log while this object lives. For terminals only.
class ProgressBar {
 public:
  static std::string render(int phase, int64_t step, int64_t steps, double seconds_per_step);

  ProgressBar(int phase, int64_t steps_done, int64_t steps);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void show(int64_t step) const;

 private:
  int phase_;
  int64_t first_step_;
  int64_t steps_;
  Stopwatch watch_;  // includes evaluation and saving, as the time left will
};

}  // namespace bert
