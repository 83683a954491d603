#include "report/progress_bar.h"

#include <algorithm>
#include <utility>

#include "cluster/host.h"
#include "core/log.h"
#include "core/text.h"

namespace bert {

ProgressBar::ProgressBar(std::string label, int64_t total, Counts counts, int64_t done_before, WorkIn work_in)
    : label_(std::move(label)),
      total_(total),
      counts_(counts),
      done_before_(done_before),
      work_in_(std::move(work_in)),
      is_terminal_(host::output_is_terminal()) {}

ProgressBar::~ProgressBar() { log::set_footer(""); }

// Such as "phase 2 [############------------] 50/100 50% | 0:01:30 left".
std::string ProgressBar::render(int64_t done) const {
  constexpr int64_t kWidth = 24;
  const auto work = [&](int64_t count) { return work_in_ ? work_in_(count) : static_cast<double>(count); };
  const double seconds_left = watch_.seconds() * (work(total_) - work(done)) / (work(done) - work(done_before_));
  return fmt::format("{} [{:-<{}}] {}{}% | {} left", label_, std::string(kWidth * done / total_, '#'), kWidth,
                     counts_ == Counts::shown ? fmt::format("{}/{} ", done, total_) : "", 100 * done / total_,
                     format_duration(seconds_left));
}

void ProgressBar::show(int64_t done, const std::string& remark) {
  constexpr double kSecondsBetweenLines = 15;
  done = std::min(done, total_);
  if (done <= done_before_) return;
  const auto line = [&] { return render(done) + (remark.empty() ? "" : " | " + remark); };
  if (is_terminal_) {
    log::set_footer(line());
  } else if (since_logged_.seconds() > kSecondsBetweenLines) {
    since_logged_.lap();
    log::info("{}", line());
  }
}

}  // namespace bert
