#include "device/tuning/examiner.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "core/progress.h"

namespace bert {
namespace {

constexpr double kShortestTiming = 2e-3;  // seconds, so that the first launch's delay hardly counts
constexpr int kMostRepeats = 20;
constexpr int kMostTurns = 7;
constexpr double kEnoughSeconds = 0.3;  // no turn starts after this much timing in one contest
constexpr double kHopeless = 1.15;      // of the best time: such a candidate gets no more turns

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[(values.size() - 1) / 2];
}

}  // namespace

std::string Examiner::attempt(const std::string& name, const std::function<void()>& work) const {
  progress::tick();
  std::string reason;
  try {
    work();
    return reason;
  } catch (const Error& error) {
    if (error.status() == ExitStatus::lost_rank) throw;
    reason = error.what();
  }
  try {
    backend_.synchronize();
  } catch (const Error& error) {
    // After a bad address, CUDA refuses every call until the process ends.
    throw Error(error.status(),
                fmt::format("the GPU was lost while tuning tried '{}' for {} ({}): {}. Pass tuning=off, and report it",
                            name, contest_.op(), contest_.shape(), reason));
  }
  return reason;
}

void Examiner::run_afresh(size_t index, int size) const {
  contest_.prepare(index, size);
  contest_.run();
}

void Examiner::copy_results(Snapshot& snapshot) const {
  const std::vector<Tensor> results = contest_.results();
  snapshot.tensors.resize(results.size());
  snapshot.memory.resize(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].bytes() != snapshot.tensors[i].bytes()) snapshot.memory[i] = backend_.allocate(results[i].bytes());
    snapshot.tensors[i] = results[i];
    snapshot.tensors[i].data = snapshot.memory[i].get();
    gpu_.copy(snapshot.tensors[i], results[i]);
  }
}

Difference Examiner::compare_results(const Snapshot& wanted, double scale) const {
  const std::vector<Tensor> results = contest_.results();
  Difference worst;
  for (size_t i = 0; i < results.size(); ++i) {
    const Difference difference = gpu_.compare(results[i], wanted.tensors[i], scale);
    worst = {std::max(worst.error, difference.error), worst.has_same_bits && difference.has_same_bits};
  }
  return worst;
}

void Examiner::check(size_t index, int size, Candidate& candidate) {
  const std::string refusal = attempt(candidate.name, [&] {
    if (size_of_plain_ != size) {
      size_of_plain_.reset();
      run_afresh(Contest::kPlain, size);
      copy_results(plain_);
      size_of_plain_ = size;
    }
    run_afresh(index, size);
    const double error = compare_results(plain_, contest_.result_scale()).error;
    candidate.error = std::max(candidate.error.value_or(0), error);
    if (error > contest_.tolerance()) {
      candidate.flaw = fmt::format("it is wrong: it differs from the plain path by {:.2g}, and {} is allowed", error,
                                   contest_.tolerance());
      return;
    }
    copy_results(first_run_);
    run_afresh(index, size);
    if (!compare_results(first_run_, 1).has_same_bits) candidate.flaw = "it does not repeat its own bits";
  });
  if (!refusal.empty()) candidate.flaw = kRefusedPrefix + refusal;
}

double Examiner::seconds_of(size_t index, int repeats) const {
  contest_.prepare(index, 0);
  const std::unique_ptr<DeviceTimer> timer = backend_.make_timer();
  timer->start();
  for (int i = 0; i < repeats; ++i) contest_.run();
  timer->stop();
  return timer->take_seconds() / repeats;
}

void Examiner::time(std::vector<Candidate>& candidates) {
  std::vector<std::vector<double>> times(candidates.size());
  int repeats = 1;
  double spent = 0;
  double best = INFINITY;
  const auto give_turn = [&](size_t i) {
    Candidate& candidate = candidates[i];
    const std::string refusal = attempt(candidate.name, [&] {
      double seconds = seconds_of(i, repeats);
      if (spent == 0 && seconds < kShortestTiming) {
        repeats = static_cast<int>(std::min<double>(kMostRepeats, std::ceil(kShortestTiming / seconds)));
        seconds = seconds_of(i, repeats);
      }
      spent += seconds * repeats;
      times[i].push_back(1e6 * seconds * contest_.runs_needed());
      candidate.microseconds = median(times[i]);
    });
    if (!refusal.empty() && candidate.is_admitted()) candidate.flaw = kRefusedPrefix + refusal;
    if (candidate.is_admitted()) best = std::min(best, *candidate.microseconds);
  };
  // A wrong one gets the first turn too, so that the record shows what it would have gained.
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (candidates[i].is_admitted() || candidates[i].error) give_turn(i);
  }
  for (int turn = 1; turn < kMostTurns && spent < kEnoughSeconds; ++turn) {
    for (size_t i = 0; i < candidates.size(); ++i) {
      const bool has_hope = candidates[i].is_admitted() && *candidates[i].microseconds <= kHopeless * best;
      if (has_hope || (i == Contest::kPlain && candidates[i].is_admitted())) give_turn(i);
    }
  }
}

}  // namespace bert
