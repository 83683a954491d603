// Runs one piece of work on many threads and ranks, with a progress bar and one report of any failure.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>

#include "cluster/world.h"

namespace bert {

// What a thread uses to report its progress, and to learn that it should stop.
class Worker {
 public:
  Worker(int index, std::atomic<int64_t>& done, const std::atomic<bool>& is_stopping)
      : index(index), done_(done), is_stopping_(is_stopping) {}

  void count_done(int64_t amount) const;
  // True once any thread of any rank has failed.
  bool must_stop() const { return is_stopping_; }

  const int index;
  int64_t position = 0;  // in the input. Of a rank's faults, the earliest is reported

 private:
  std::atomic<int64_t>& done_;
  const std::atomic<bool>& is_stopping_;
};

// Runs `work` on this many threads of every rank, and shows how much of `total` they have done between them.
// A fault on any thread is thrown on all ranks.
void run_team(const World& world, int threads, const std::string& activity, int64_t total,
              const std::function<void(Worker&)>& work);

}  // namespace bert
