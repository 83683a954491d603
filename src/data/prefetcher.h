// Reads the next batches while the model works on this one, so that a step seldom waits for the disk.
#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "data/share_reader.h"

namespace bert {

struct SourceReading {
  const SampleSource* source;
  ReadingPlan plan;
};

// A ShareReader for each source, all on one thread of their own, which makes no MPI call.
class Prefetcher {
 public:
  explicit Prefetcher(const std::vector<SourceReading>& readings);

  // Waits for this rank's share of the source's next batch. Rethrows the fault that kept it from being read.
  Samples next(size_t source);

 private:
  static constexpr size_t kDepth = 2;

  struct Queue {
    ShareReader reader;
    int64_t batches_left;
    std::deque<Samples> ready;
    std::exception_ptr fault;  // why nothing follows `ready`
  };

  static std::deque<Queue> queues_for(const std::vector<SourceReading>& readings);
  void run(const std::stop_token& stop);
  // Of those with room and more to read, the one that has fewest batches ready; or null. The mutex must be held.
  Queue* emptiest_queue();
  void read_batch(Queue& queue);
  // Returns false if no source has any reading left that it could do now.
  bool read_ahead();

  std::deque<Queue> queues_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::jthread thread_;  // last, so that it stops before the rest is destroyed
};

}  // namespace bert
