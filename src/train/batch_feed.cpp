#include "train/batch_feed.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/progress.h"
#include "core/tensor.h"

namespace bert {
namespace {

constexpr int64_t kMostPositionsAtOnce = 1 << 22;
constexpr int64_t kFewestPositionsAtOnce = 16;  // of one source among several

// Each stream deals its blocks out from its own rank 0. That is another rank for each source, so that all get some.
std::vector<SourceReading> for_own_rank(const World& world, std::vector<SourceReading> readings) {
  int64_t dealt = 0;
  for (auto& [source, plan] : readings) {
    plan.ranks = world.size();
    plan.rank = narrow<int>((world.rank() + world.size() - dealt % world.size()) % world.size());
    dealt += plan.window_blocks;
  }
  return readings;
}

std::vector<SourceReading> training_readings(const World& world, const Mixture& mixture, uint64_t order_key,
                                             const SourcePlaces& places, const BatchSize& full, int64_t steps) {
  const auto mean_length = [&] { return mixture.typical_samples(1).counts().mean_length(); };
  const bool is_by_tokens = full.unit == BatchUnit::tokens;
  const bool is_mixed = places.size() > 1;
  const auto sequences =
      static_cast<double>(full.sequences(is_by_tokens && steps > 0 ? world.from_root(mean_length) : 1));
  std::vector<SourceReading> readings;
  for (size_t i = 0; i < places.size(); ++i) {
    const Mixture::Source& source = mixture.sources[i];
    ReadingPlan plan = places[i].reading(order_key);
    plan.batch_size =
        std::max<int64_t>(is_mixed ? kFewestPositionsAtOnce : 1, std::llround(std::ceil(source.share * sequences)));
    plan.batches = steps;
    // Nobody knows where such batches end. Enough for a step or two is read at a time.
    const bool is_uneven = is_by_tokens || source.samples->has_gaps();
    if (is_uneven) plan.batch_size = std::min(kMostPositionsAtOnce, 2 * plan.batch_size);
    if (is_uneven && steps > 0) plan.batches = ReadingPlan::kEndless / 2 / plan.batch_size;
    readings.push_back({source.samples, plan});
  }
  return readings;
}

std::vector<double> owed_at(const SourcePlaces& places) {
  std::vector<double> owed(places.size());
  std::ranges::transform(places, owed.begin(), &SourcePlace::owed);
  return owed;
}

}  // namespace

BatchFeed::BatchFeed(const World& world, const SampleSource& source, const ReadingPlan& plan)
    : BatchFeed(world, {{&source, plan}}, {1}, {{.position = plan.first_position}}) {}

BatchFeed::BatchFeed(const World& world, const Mixture& mixture, uint64_t order_key, const SourcePlaces& places,
                     const BatchSize& full, int64_t steps)
    : BatchFeed(world, training_readings(world, mixture, order_key, places, full, steps), mixture.shares(), places) {}

BatchFeed::BatchFeed(const World& world, const std::vector<SourceReading>& readings, std::vector<double> shares,
                     SourcePlaces places)
    : world_(world),
      readings_(for_own_rank(world, readings)),
      prefetcher_(readings_),
      divider_(std::move(shares), owed_at(places)),
      places_(std::move(places)) {
  for (const SourcePlace& place : places_) waiting_.emplace_back(place.position);
}

GlobalBatch BatchFeed::next(const BatchSize& size) {
  progress::enter("reading data");
  const auto tokens_in = [&](const SourceCounts& counts) {
    if (gather(counts) != counts) return size.count + 1;  // what is past the plan's end does not fit
    int64_t tokens = 0;
    for (size_t i = 0; i < counts.size(); ++i) tokens += waiting_[i].tokens_in(counts[i]);
    return tokens;
  };
  const SourceCounts counts = gather(divider_.next(size, tokens_in));
  GlobalBatch batch;
  for (size_t i = 0; i < counts.size(); ++i) {
    SourcePlace& place = places_[i];
    place.owed = divider_.owed()[i];
    if (counts[i] == 0) continue;
    place.position = waiting_[i].position_of(counts[i] - 1) + 1;
    place.sequences += counts[i];
    place.tokens += waiting_[i].tokens_in(counts[i]);
    waiting_[i].serve(counts[i], batch);
  }
  return batch;
}

SourceCounts BatchFeed::gather(SourceCounts counts) {
  while (true) {
    // Sources that will soon run short are read with those that have, which spares the ranks an exchange for each.
    std::vector<size_t> low;
    bool is_short = false;
    for (size_t i = 0; i < counts.size(); ++i) {
      const ReadingPlan& plan = readings_[i].plan;
      if (waiting_[i].read_position() >= plan.end()) {
        counts[i] = std::min(counts[i], waiting_[i].size());
      } else if (waiting_[i].size() < std::max(counts[i], plan.batch_size / 2)) {
        low.push_back(i);
      }
      is_short = is_short || waiting_[i].size() < counts[i];
    }
    if (!is_short) return counts;
    read_more(low);
  }
}

void BatchFeed::read_more(const std::vector<size_t>& sources) {
  std::vector<Samples> shares;
  world_.together([&] {
    for (const size_t source : sources) shares.push_back(prefetcher_.next(source));
  });

  std::vector<int64_t> starts = {0};  // of each source's positions
  for (const size_t source : sources) {
    starts.push_back(starts.back() + readings_[source].plan.size_from(waiting_[source].read_position()));
  }
  std::vector<int32_t> counts(2 * starts.back());
  const auto lengths = std::span(counts).first(starts.back());
  const auto masked = std::span(counts).last(starts.back());
  for (size_t i = 0; i < sources.size(); ++i) {
    for (int64_t row = 0; row < shares[i].size(); ++row) {
      const Sample sample = shares[i][row];
      lengths[starts[i] + sample.slot()] = sample.length();
      masked[starts[i] + sample.slot()] = sample.masked_count();
    }
  }
  world_.sum(counts);

  for (size_t i = 0; i < sources.size(); ++i) {
    const int64_t size = starts[i + 1] - starts[i];
    waiting_[sources[i]].add(std::move(shares[i]), lengths.subspan(starts[i], size), masked.subspan(starts[i], size));
  }
}

ReadingPlan evaluation_reading(const SampleSource& source, int64_t epoch_positions, int64_t samples, int64_t at_once) {
  const int64_t end = source.has_gaps() ? epoch_positions : std::min(samples, epoch_positions);
  const int64_t size = std::min(at_once, end);
  return {.batch_size = size, .batches = ceil_div(end, size), .end_position = end};
}

}  // namespace bert
