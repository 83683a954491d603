// fp16 has a narrow range, so the loss is multiplied by a scale before backward and the gradient divided by it after.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace bert {

// Dynamic loss scaling for fp16: a power of two that keeps gradients clear of both underflow and overflow.
// The loss is a mean over the step's terms, such as its masked tokens, so the useful range is a multiple of their
// count.
struct LossScale {
  double value = 0;  // 0 until the first step
  int64_t steps_since_change = 0;

  void start_if_unset(double terms) {
    if (value == 0) value = 16 * unit(terms);
  }

  // Returns false at the floor, below which most of the gradient would underflow.
  bool shrink(double terms) {
    if (value <= unit(terms) / 1024) return false;
    *this = {value / 2};
    return true;
  }

  void count_clean_step(int64_t growth_steps) {
    constexpr double kCeiling = 0x1p64;  // a gradient of exactly 0 never overflows, but the scale itself could
    if (++steps_since_change >= growth_steps) *this = {std::min(value * 2, kCeiling)};
  }

  // A larger batch has more terms, and so a smaller gradient from each. The scale makes up for that at once.
  void follow_batch(int64_t size_before, int64_t size) {
    value *= unit(static_cast<double>(size)) / unit(static_cast<double>(size_before));
  }

 private:
  static double unit(double terms) { return static_cast<double>(std::bit_ceil(static_cast<uint64_t>(terms))); }
};

}  // namespace bert
