// Cuts the streams of one source or several into global batches. Where one ends, and which positions are gaps, each
// rank knows only for the samples that it has read, so the ranks share their lengths first.
#pragma once

#include <cstdint>
#include <vector>

#include "cluster/world.h"
#include "data/batch_divider.h"
#include "data/mixture.h"
#include "data/prefetcher.h"
#include "train/waiting_samples.h"

namespace bert {

// All ranks make every call, and a fault in reading on any of them is thrown on all. The batches depend on the streams
// and on the sizes that are asked for, and never on how much is read at a time.
class BatchFeed {
 public:
  // The plan's batches are what is read at a time. Its rank is not looked at.
  BatchFeed(const World& world, const SampleSource& source, const ReadingPlan& plan);
  // For that many steps of training from `places` on, whose batches are at most `full`.
  BatchFeed(const World& world, const Mixture& mixture, uint64_t order_key, const SourcePlaces& places,
            const BatchSize& full, int64_t steps);

  // It is smaller, or empty, only at the plan's end.
  GlobalBatch next(const BatchSize& size);
  // After the batches so far. A feed that starts there goes on with the same ones.
  const SourcePlaces& places() const { return places_; }

 private:
  BatchFeed(const World& world, const std::vector<SourceReading>& readings, std::vector<double> shares,
            SourcePlaces places);

  // Reads until that many samples of each source wait, or its plan ends. Returns how many of them are there.
  SourceCounts gather(SourceCounts counts);
  void read_more(const std::vector<size_t>& sources);

  const World& world_;
  std::vector<SourceReading> readings_;
  Prefetcher prefetcher_;
  BatchDivider divider_;
  SourcePlaces places_;
  std::vector<WaitingSamples> waiting_;
};

// For a feed that serves `samples` of the first epoch, or all of it if it has fewer, up to `at_once` at a time. The key
// is fixed, so that runs with different seeds are scored on the same sequences.
ReadingPlan evaluation_reading(const SampleSource& source, int64_t epoch_positions, int64_t samples, int64_t at_once);

}  // namespace bert
