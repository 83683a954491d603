#include "corpus/team.h"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "cluster/host.h"
#include "core/log.h"
#include "core/progress.h"
#include "core/stopwatch.h"
#include "core/text.h"

namespace bert {
namespace {

// A bar below the log on a terminal, and otherwise a line now and then.
class Meter {
 public:
  Meter(std::string activity, int64_t total) : activity_(std::move(activity)), total_(total) {}
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  ~Meter() { log::set_footer(""); }

  void show(int64_t done) {
    constexpr int kWidth = 24;
    constexpr double kSecondsBetweenLines = 15;
    if (done <= 0 || total_ <= 0) return;
    const double share = std::min(1.0, static_cast<double>(done) / static_cast<double>(total_));
    const std::string bar =
        fmt::format("{} [{:-<{}}] {:.0f}% | {} left", activity_, std::string(static_cast<size_t>(kWidth * share), '#'),
                    kWidth, 100 * share, format_duration(watch_.seconds() * (1 - share) / share));
    if (is_terminal_) {
      log::set_footer(bar);
    } else if (since_line_.seconds() > kSecondsBetweenLines) {
      since_line_.lap();
      log::info("{}", bar);
    }
  }

 private:
  std::string activity_;
  int64_t total_;
  bool is_terminal_ = host::output_is_terminal();
  Stopwatch watch_;
  Stopwatch since_line_;
};

}  // namespace

void Worker::count_done(int64_t amount) const {
  done_ += amount;
  progress::tick();
}

void run_team(const World& world, int threads, const std::string& activity, int64_t total,
              const std::function<void(Worker&)>& work) {
  std::atomic<int64_t> done = 0;
  std::atomic<bool> is_stopping = false;
  std::mutex mutex;  // guards the next three
  int running = 0;
  std::exception_ptr fault;
  int64_t fault_position = 0;
  std::condition_variable has_ended;
  const auto run = [&](int index) {
    Worker worker(index, done, is_stopping);
    std::exception_ptr own;
    try {
      work(worker);
    } catch (const std::exception&) {
      own = std::current_exception();
      is_stopping = true;
    }
    const std::lock_guard lock(mutex);
    if (own && (!fault || worker.position < fault_position)) {
      fault = own;
      fault_position = worker.position;
    }
    --running;
    has_ended.notify_one();
  };

  std::vector<std::jthread> team;
  team.reserve(threads);
  try {
    for (const std::lock_guard lock(mutex); running < threads; ++running) team.emplace_back(run, running);
  } catch (const std::system_error&) {
    if (team.empty()) throw;  // a login node limits threads, and fewer will do
  }
  Meter meter(activity, total);
  for (std::array<int64_t, 3> job = {1}; job[0] > 0; meter.show(job[1])) {
    std::unique_lock lock(mutex);
    has_ended.wait_for(lock, std::chrono::milliseconds(200), [&] { return running == 0; });
    job = {running, done, is_stopping ? 1 : 0};
    lock.unlock();
    world.sum(job);
    if (job[2] > 0) is_stopping = true;
  }
  world.together([&] {
    if (fault) std::rethrow_exception(fault);
  });
}

}  // namespace bert
