// What changed settings do to the learning rate at the step where a launch takes up the run.
#pragma once

#include <optional>
#include <string>

#include "job/start_point.h"
#include "train/phase_plan.h"

namespace bert {

class RateChange {
 public:
  // `start` has a saved state, and `first` is the plan of the phase that comes next.
  RateChange(const StartPoint& start, const PhasePlan& first);

  // Whether the new schedule would have given the last step a far other rate than it had.
  bool is_jump() const;
  // Such as "the learning rate goes from 1.25e-05 at step 400 to 0.00119 at step 401, which is 95 times the rate so
  // far".
  std::string describe() const;
  // Logs that. A jump, or more steps for a phase that had ended, gets a warning that advises a new phase.
  void tell() const;

 private:
  const StartPoint& start_;
  const PhasePlan& first_;
  std::optional<double> before_;
};

}  // namespace bert
