#include "optim/schedule.h"

#include <cmath>
#include <numbers>

#include "core/errors.h"

namespace bert {
namespace {

// It falls from 1 to 0 as `progress` rises from 0 to 1.
double share_left(DecayShape shape, double progress) {
  switch (shape) {
    case DecayShape::one_minus_sqrt:
      return 1 - std::sqrt(progress);
    case DecayShape::linear:
      return 1 - progress;
    case DecayShape::cosine:
      return (1 + std::cos(std::numbers::pi * progress)) / 2;
  }
  fail("a decay has no known shape");
}

}  // namespace

int64_t Schedule::warmup_length() const {
  // Halves go to the even neighbour, as in Python.
  return warmup_ratio ? std::llrint(*warmup_ratio * static_cast<double>(steps)) : warmup_steps;
}

int64_t Schedule::decay_length() const {
  return decay_ratio ? std::llrint(*decay_ratio * static_cast<double>(steps)) : decay_steps.value_or(0);
}

double Schedule::rate(int64_t step) const {
  const auto t = static_cast<double>(step);
  const auto total = static_cast<double>(steps);
  const auto warmup = static_cast<double>(warmup_length());
  const double warming_rate = peak_rate * t / (warmup + 1);
  switch (decay) {
    case Decay::linear:
      return t <= warmup ? warming_rate : peak_rate * (total - t + 1) / (total - warmup);
    case Decay::constant:
      return t <= warmup ? warming_rate : peak_rate;
    case Decay::cosine:
      if (t <= warmup) return warming_rate;
      return peak_rate * (1 + std::cos(std::numbers::pi * (t - warmup - 1) / (total - warmup))) / 2;
    case Decay::wsd: {
      const int64_t held = last_step_before_decay();
      if (step <= held) return t <= warmup ? warming_rate : peak_rate;
      const double progress = static_cast<double>(step - 1 - held) / static_cast<double>(decay_length());
      return final_rate + (peak_rate - final_rate) * share_left(decay_shape, progress);
    }
    case Decay::sqrt: {
      // NVIDIA's: the decay is not rebased to the end of the warm-up, so the rate falls abruptly there.
      const double progress = t / total;
      const double warmup_share = warmup_ratio.value_or(warmup / total);
      return peak_rate * (progress < warmup_share ? progress / warmup_share : std::sqrt(1 - progress));
    }
  }
  fail("a schedule has no known decay");
}

}  // namespace bert
