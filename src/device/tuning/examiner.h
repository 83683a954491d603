// Checks and times a contest's candidates on this rank's GPU.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "backend/tunable.h"
#include "device/tuning/contest.h"
#include "device/tuning/record.h"

namespace bert {

// How the flaw of a candidate that could not run begins.
inline constexpr const char* kRefusedPrefix = "it was refused: ";

// A candidate's faults are written into it. Only the loss of the GPU is thrown.
class Examiner {
 public:
  Examiner(Backend& backend, Contest& contest) : backend_(backend), gpu_(*backend.tunable()), contest_(contest) {}

  // Returns why `work` failed, or nothing. `name` is what was being tried.
  std::string attempt(const std::string& name, const std::function<void()>& work) const;
  // Against the plain way's results, and then against its own.
  void check(size_t index, int size, Candidate& candidate);
  // The candidates take turns, so that a card that warms up and slows down favours none.
  void time(std::vector<Candidate>& candidates);

 private:
  // A copy of some results.
  struct Snapshot {
    std::vector<Tensor> tensors;
    std::vector<std::shared_ptr<void>> memory;
  };

  void run_afresh(size_t index, int size) const;
  void copy_results(Snapshot& snapshot) const;
  Difference compare_results(const Snapshot& wanted, double scale) const;
  double seconds_of(size_t index, int repeats) const;

  Backend& backend_;
  Tunable& gpu_;
  Contest& contest_;
  std::optional<int> size_of_plain_;
  Snapshot plain_, first_run_;
};

}  // namespace bert
