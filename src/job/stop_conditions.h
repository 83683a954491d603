// Why a run pauses before its end: a signal, a STOP file or a deadline.
#pragma once

#include <optional>
#include <string>

#include "cluster/world.h"
#include "core/files.h"
#include "core/stopwatch.h"

namespace bert {

// From now on SIGUSR1, SIGUSR2, SIGXCPU, SIGTERM and SIGINT ask for a pause. So does SIGHUP, unless it is ignored, as
// under nohup. A second SIGINT kills.
void catch_stop_signals();

// The earliest of --time-limit, --deadline and Slurm's end time, in seconds after the process started.
std::optional<double> find_time_budget(const std::optional<std::string>& time_limit, std::optional<int64_t> deadline);

class StopConditions {
 public:
  struct Explanation {
    const char* cause;   // a word for scripts
    const char* reason;  // a sentence for people
  };

  // Without an output_dir there is no STOP file.
  StopConditions(const World& world, const std::optional<Path>& output_dir, std::optional<double> time_budget);

  // All ranks call this together, between micro-batches. Once any of them has had a reason to stop, it is true on all.
  bool vote();
  // How long writing a checkpoint takes, as a guess at first and then as measured.
  void expect_save_seconds(double seconds) { save_seconds_ = seconds; }

  bool is_stopping() const { return cause_ != Cause::none; }
  Explanation explain() const;
  // On rank 0, once the pause is safely recorded.
  void remove_stop_file() const;

 private:
  enum class Cause { none, deadline, signal, stop_file };  // of several, the last counts
  Cause own_cause();

  const World& world_;
  Path stop_file_;
  std::optional<double> time_budget_;
  Cause cause_ = Cause::none;
  double save_seconds_ = 0;
  double longest_gap_ = 0;  // between votes
  std::optional<Stopwatch> since_vote_;
  std::optional<Stopwatch> since_file_check_;
};

}  // namespace bert
