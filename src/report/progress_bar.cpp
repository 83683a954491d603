#include "report/progress_bar.h"

#include "core/log.h"
#include "core/text.h"

namespace bert {

std::string ProgressBar::render(int phase, int64_t step, int64_t steps, double seconds_per_step) {
  constexpr int64_t kWidth = 24;
  return fmt::format("phase {} [{:-<{}}] {}/{} {}% | {} left", phase, std::string(kWidth * step / steps, '#'), kWidth,
                     step, steps, 100 * step / steps,
                     format_duration(seconds_per_step * static_cast<double>(steps - step)));
}

ProgressBar::ProgressBar(int phase, int64_t steps_done, int64_t steps)
    : phase_(phase), first_step_(steps_done), steps_(steps) {}

ProgressBar::~ProgressBar() { log::set_footer(""); }

void ProgressBar::show(int64_t step) const {
  log::set_footer(render(phase_, step, steps_, watch_.seconds() / static_cast<double>(step - first_step_)));
}

}  // namespace bert
