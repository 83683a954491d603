#include "data/batch_schedule.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/text.h"

namespace bert {

int64_t BatchSize::sequences(double mean_length) const {
  if (unit == BatchUnit::sequences) return count;
  return std::max<int64_t>(1, static_cast<int64_t>(static_cast<double>(count) / mean_length));
}

BatchSize BatchSchedule::at(int64_t step) const {
  if (step > warmup_steps) return full;
  return {first_count + (full.count - first_count) * (step - 1) / warmup_steps, full.unit};
}

double BatchSchedule::full_batches_in(int64_t steps) const {
  const int64_t growing = std::min(steps, warmup_steps);
  if (growing == 0) return static_cast<double>(steps);
  const double mean_count = static_cast<double>(first_count + at(growing).count) / 2;
  return static_cast<double>(growing) * mean_count / static_cast<double>(full.count) +
         static_cast<double>(steps - growing);
}

std::string BatchSchedule::describe() const {
  return fmt::format(
      "{}{}{}", full.count, full.unit == BatchUnit::tokens ? " tokens" : "",
      warmup_steps > 0 ? fmt::format(" (from {}, over {})", first_count, counted(warmup_steps, "step")) : "");
}

}  // namespace bert
