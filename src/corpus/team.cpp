#include "corpus/team.h"

#include <array>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "core/progress.h"
#include "report/progress_bar.h"

namespace bert {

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
  // Five times a second, the ranks add up their running threads, the work done, and whether any has failed.
  ProgressBar bar(activity, total, ProgressBar::Counts::hidden);
  for (std::array<int64_t, 3> job = {1}; job[0] > 0; bar.show(job[1])) {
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
