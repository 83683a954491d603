// The learning rate at each step of a phase: a linear warm-up, and then a decay. docs/configuration.md has the
// formulas.
#pragma once

#include <cstdint>
#include <optional>

namespace bert {

enum class Decay { linear, sqrt, cosine, constant, wsd };
// How the rate falls in wsd's last steps.
enum class DecayShape { one_minus_sqrt, linear, cosine };

// One phase's learning rates.
struct Schedule {
  Decay decay = Decay::linear;
  double peak_rate = 0;
  int64_t steps = 0;
  int64_t warmup_steps = 0;
  std::optional<double> warmup_ratio;  // in place of warmup_steps

  // These four are wsd's.
  std::optional<int64_t> decay_steps;
  std::optional<double> decay_ratio;  // in place of decay_steps
  DecayShape decay_shape = DecayShape::one_minus_sqrt;
  double final_rate = 0;

  int64_t warmup_length() const;
  int64_t decay_length() const;
  int64_t last_step_before_decay() const { return steps - decay_length(); }
  // Steps count from 1.
  double rate(int64_t step) const;
};

}  // namespace bert
