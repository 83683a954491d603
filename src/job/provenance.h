// Keeps run.json up to date through a launch. Only rank 0 has one.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/run_record.h"
#include "core/stopwatch.h"
#include "job/start_point.h"

namespace bert {

class Provenance {
 public:
  // It writes nothing yet. `since_launch` has run since the launch began.
  Provenance(const Config& config, const StartPoint& start, Stopwatch since_launch = {});

  // Refuses a run whose later phase began from a checkpoint that is gone, unless changes are accepted. Returns whether
  // that has changed the record.
  bool require_foundations(const StartRequest& request);

  void record_branch(const std::string& argument, std::vector<std::string> changes);
  // It fills in the time, the directory, the step and the config.
  void add_launch(LaunchRecord launch);
  // `base` is the checkpoint in output_dir that the phase begins from, if it does.
  void begin_phase(int phase, std::optional<RunStep> base);

  std::optional<int64_t> tokens_before(int phase) const { return record_.tokens_before(phase); }
  // The wall-clock time of all launches so far.
  double run_seconds() const { return earlier_seconds_ + since_launch_.seconds(); }
  // Replaces output_dir's run.json, and returns its text.
  std::string write();

 private:
  void warn_of_unfinished_base(int phase) const;

  const Config& config_;
  const StartPoint& start_;
  Stopwatch since_launch_;
  RunRecord record_;
  double earlier_seconds_ = 0;
  bool has_launch_ = false;
  bool is_name_taken_ = false;  // by a file of the user's, in a run from before there was a run.json
};

}  // namespace bert
