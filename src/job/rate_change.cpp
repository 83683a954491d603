#include "job/rate_change.h"

#include <algorithm>

#include "core/log.h"
#include "report/metrics_file.h"

namespace bert {
namespace {

constexpr double kJumpFactor = 1.5;

}  // namespace

RateChange::RateChange(const StartPoint& start, const PhasePlan& first)
    : start_(start), first_(first), before_(start.saved->learning_rate) {
  if (!before_ && start.history)
    before_ = recorded_rate(*start.history / kMetricsFile, {start.saved->phase, start.saved->step});
}

bool RateChange::is_jump() const {
  const int64_t step = start_.saved->step;
  if (!before_ || !start_.resumes || step >= first_.schedule.steps) return false;
  const double rate = first_.schedule.rate(step);
  return std::max(rate, *before_) > kJumpFactor * std::min(rate, *before_);
}

std::string RateChange::describe() const {
  const int64_t step = start_.saved->step;
  const std::string before =
      fmt::format("{} at step {}", before_ ? fmt::format("{:.3g}", *before_) : "what it was", step);
  if (!start_.resumes) {
    return fmt::format("the learning rate goes from {} to {:.3g} at step 1 of phase {}", before,
                       first_.schedule.rate(1), start_.phase);
  }
  if (step >= first_.schedule.steps)
    return fmt::format("phase {} now ends with a learning rate of {}", start_.phase, before);
  const double after = first_.schedule.rate(step + 1);
  const std::string text = fmt::format("the learning rate goes from {} to {:.3g} at step {}", before, after, step + 1);
  return is_jump() && *before_ > 0 ? fmt::format("{}, which is {:.3g} times the rate so far", text, after / *before_)
                                   : text;
}

void RateChange::tell() const {
  const TrainerState& saved = *start_.saved;
  const bool is_extension = start_.resumes && saved.step >= saved.phase_steps && saved.step < first_.schedule.steps;
  // Under wsd, and at a constant rate, the longer phase just goes on as it was.
  const bool holds_rate = before_ && is_extension && first_.schedule.rate(saved.step) == *before_;
  // A lower rate is what many a branch is for.
  const bool is_meant = start_.is_branch_point && is_jump() && first_.schedule.rate(saved.step) < *before_;
  if (is_meant || (!is_jump() && (!is_extension || holds_rate))) return log::info("{}", describe());
  log::warn(
      "{}. A schedule is laid over its whole phase, so changing it moves the rate at once. To go on gently, undo the "
      "change and add a new phase, with its own learning_rate and warm-up",
      describe());
}

}  // namespace bert
