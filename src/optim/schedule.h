// The learning rate at each step of a phase: a linear warm-up, and then a decay. docs/configuration.md has the
// formulas.
#pragma once

#include <cstdint>
#include <optional>

namespace bert {

enum class Decay { linear, sqrt, cosine, constant };

// One phase's learning rates.
struct Schedule {
  Decay decay = Decay::linear;
  double peak_rate = 0;
  int64_t steps = 0;
  int64_t warmup_steps = 0;
  std::optional<double> warmup_ratio;  // in place of warmup_steps

  int64_t warmup_length() const;
  // Steps count from 1.
  double rate(int64_t step) const;
};

}  // namespace bert
