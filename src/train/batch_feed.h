// Cuts a stream into global batches. Where one ends may depend on its samples' lengths, which each rank knows only for
// those that it has read, so the ranks share them first.
#pragma once

#include <cstdint>
#include <vector>

#include "cluster/world.h"
#include "data/batch_schedule.h"
#include "data/prefetcher.h"

namespace bert {

struct GlobalBatch {
  int64_t size() const { return std::ssize(lengths); }

  Samples share;                 // those that this rank has read, each with its slot
  std::vector<int32_t> lengths;  // by slot
  std::vector<int32_t> masked;   // likewise
};

// All ranks make every call, and a fault in reading on any of them is thrown on all. The batches depend on the stream
// and on the sizes that are asked for, and never on how much is read at a time.
class BatchFeed {
 public:
  // The plan's batches are what is read at a time. Its rank is not looked at.
  BatchFeed(const World& world, const SampleSource& source, const ReadingPlan& plan);

  // It is smaller, or empty, only at the plan's end.
  GlobalBatch next(const BatchSize& size);
  // Just after the last sample that was served. A feed that starts there goes on with the same batches.
  int64_t position() const { return position_; }

 private:
  // Returns false at the plan's end.
  bool read_more();
  GlobalBatch take(int64_t count);

  const World& world_;
  ReadingPlan plan_;
  Prefetcher prefetcher_;
  int64_t position_;
  int64_t read_position_;
  GlobalBatch waiting_;                     // read, and not yet served
  std::vector<int64_t> waiting_positions_;  // by slot
};

// For a feed that serves `samples` of the first epoch, or all of it if it has fewer, up to `at_once` at a time. The key
// is fixed, so that runs with different seeds are scored on the same sequences.
ReadingPlan evaluation_reading(const SampleSource& source, int64_t epoch_positions, int64_t samples, int64_t at_once);

}  // namespace bert
