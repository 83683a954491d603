#include "job/stop_conditions.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>

#include "core/quantities.h"
#include "core/stopwatch.h"

namespace bert {
namespace {

constexpr double kFileCheckSeconds = 0.1;  // a shared file system should not be asked at every micro-batch

const Stopwatch since_process_start;
std::atomic<bool> was_signalled = false;

// Schedulers warn with any of the first three.
constexpr std::array kStopSignals = {SIGUSR1, SIGUSR2, SIGXCPU, SIGTERM, SIGINT, SIGHUP};

// Set once the signals are caught.
std::optional<bool> ignores_hangup;

void catch_signal(int number) {
  struct sigaction action = {};
  action.sa_handler = [](int) { was_signalled = true; };
  if (number == SIGHUP && ignores_hangup == true) action.sa_handler = SIG_IGN;
  action.sa_flags = SA_RESTART | (number == SIGINT ? SA_RESETHAND : 0);
  sigaction(number, &action, nullptr);
}

// Some of oneDNN's kernels point the stack into the heap, where a handler's frame would overwrite other data. This
// follows MPI's start, since MPICH puts a handler of its own in front of ours.
void give_handlers_their_own_stack() {
  static std::array<char, 256 << 10> memory;
  const stack_t stack{.ss_sp = memory.data(), .ss_size = memory.size()};
  sigaltstack(&stack, nullptr);
  for (const int number : kStopSignals) {
    struct sigaction action = {};
    sigaction(number, nullptr, &action);
    action.sa_flags |= SA_ONSTACK;
    sigaction(number, &action, nullptr);
  }
}

}  // namespace

void catch_stop_signals() {
  struct sigaction inherited = {};
  sigaction(SIGHUP, nullptr, &inherited);
  ignores_hangup = inherited.sa_handler == SIG_IGN;
  for (const int number : kStopSignals) catch_signal(number);
  // A write past the limit on a file's size then fails with an error, like one to a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
}

std::optional<double> find_time_budget(const std::optional<std::string>& time_limit, std::optional<int64_t> deadline) {
  const double now = unix_time();
  const auto budget_until = [&](int64_t time) {
    return static_cast<double>(time) - now + since_process_start.seconds();
  };
  std::optional<double> budget;
  const auto limit_to = [&](double seconds) { budget = std::min(budget.value_or(seconds), seconds); };
  if (time_limit) limit_to(parse_duration(*time_limit, "--time-limit"));
  if (deadline && (*deadline < 1'000'000'000 || *deadline > 100'000'000'000)) {
    reject(
        "--deadline is {}, which is not a Unix time in seconds, as `date +%s` gives. For a length of time use "
        "--time-limit",
        *deadline);
  }
  if (deadline) limit_to(budget_until(*deadline));
  const char* slurm_end = std::getenv("SLURM_JOB_END_TIME");
  if (slurm_end != nullptr && std::atoll(slurm_end) > 0) limit_to(budget_until(std::atoll(slurm_end)));
  return budget;
}

StopConditions::StopConditions(const World& world, const std::optional<Path>& output_dir,
                               std::optional<double> time_budget)
    : world_(world), stop_file_(output_dir ? *output_dir / "STOP" : Path()), time_budget_(time_budget) {
  // UCX, which MPI may have loaded by now, takes SIGHUP to switch its logging on.
  if (ignores_hangup.has_value()) catch_signal(SIGHUP);
  give_handlers_their_own_stack();
}

bool StopConditions::vote() {
  if (since_vote_) longest_gap_ = std::max(longest_gap_, since_vote_->seconds());
  since_vote_.emplace();
  if (!is_stopping()) cause_ = static_cast<Cause>(world_.maximum(static_cast<int64_t>(own_cause())));
  return is_stopping();
}

StopConditions::Cause StopConditions::own_cause() {
  if (world_.is_root() && (!since_file_check_ || since_file_check_->seconds() > kFileCheckSeconds)) {
    since_file_check_.emplace();
    if (is_file(stop_file_)) return Cause::stop_file;
  }
  if (was_signalled) return Cause::signal;
  if (!time_budget_) return Cause::none;
  // Two saves, because one may be under way. The margin is for leaving MPI and for the job script.
  const double needed = 1.5 * longest_gap_ + 2 * save_seconds_ + std::clamp(*time_budget_ / 20, 1.0, 60.0);
  return since_process_start.seconds() + needed > *time_budget_ ? Cause::deadline : Cause::none;
}

StopConditions::Explanation StopConditions::explain() const {
  switch (cause_) {
    case Cause::none:
      return {"", ""};
    case Cause::deadline:
      return {"deadline", "the time limit is near"};
    case Cause::signal:
      return {"signal", "a signal asked for it"};
    case Cause::stop_file:
      return {"stop_file", "a STOP file asked for it"};
  }
  fail("a run stops for no known cause");
}

void StopConditions::remove_stop_file() const {
  if (cause_ == Cause::stop_file) with_retries([&] { std::filesystem::remove(stop_file_); });
}

}  // namespace bert
