// Reads the next batches while the model works on this one, so that a step seldom waits for the disk.
#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>

#include "data/share_reader.h"

namespace bert {

// A ShareReader on a thread of its own, which makes no MPI call.
class Prefetcher {
 public:
  Prefetcher(const SampleSource& source, const ReadingPlan& plan);

  // Waits for this rank's share of the next batch. Rethrows the fault that kept it from being read.
  Samples next();

 private:
  static constexpr size_t kDepth = 2;

  void run(const std::stop_token& stop, int64_t batches);

  ShareReader reader_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Samples> ready_;
  std::exception_ptr ending_;  // why nothing follows `ready_`
  std::jthread thread_;        // last, so that it stops before the rest is destroyed
};

}  // namespace bert
