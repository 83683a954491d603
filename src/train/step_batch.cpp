#include "train/step_batch.h"

#include <numeric>

#include "core/progress.h"

namespace bert {
namespace {

// Each slot's index in `samples`, or -1.
std::vector<int64_t> index_by_slot(const Samples& samples, int64_t batch_size) {
  std::vector<int64_t> index(batch_size, -1);
  for (int64_t i = 0; i < samples.size(); ++i) index[samples[i].slot()] = i;
  return index;
}

Samples deliver(const World& world, const Samples& share, const StepPlan& plan, int64_t batch_size) {
  const std::vector<int64_t> index = index_by_slot(share, batch_size);
  std::vector<int32_t> words;
  std::vector<int> counts(world.size());
  for (int rank = 0; rank < world.size(); ++rank) {
    const size_t before = words.size();
    for (const int32_t slot : plan.slots_of(rank)) {
      if (index[slot] < 0) continue;
      const auto record = share[index[slot]].record();
      words.insert(words.end(), record.begin(), record.end());
    }
    counts[rank] = narrow<int>(words.size() - before);
  }
  return Samples(world.exchange(words, counts));
}

}  // namespace

StepBatch::StepBatch(const World& world, const std::function<Samples()>& read_share, int64_t batch_size,
                     const MicroBatchRules& rules) {
  progress::enter("reading data");
  world.together([&] { samples_ = read_share(); });

  std::vector<int32_t> counts(2 * batch_size);
  const auto lengths = std::span(counts).first(batch_size);
  const auto masked = std::span(counts).last(batch_size);
  for (int64_t i = 0; i < samples_.size(); ++i) {
    lengths[samples_[i].slot()] = samples_[i].length();
    masked[samples_[i].slot()] = samples_[i].masked_count();
  }
  world.sum(counts);
  counts_ = {.sequences = static_cast<double>(batch_size),
             .tokens = std::accumulate(lengths.begin(), lengths.end(), 0.0),
             .squared_lengths =
                 std::accumulate(lengths.begin(), lengths.end(), 0.0, [](double sum, double n) { return sum + n * n; }),
             .masked_tokens = std::accumulate(masked.begin(), masked.end(), 0.0)};

  const StepPlan plan(lengths, world.size(), rules);
  for (const int32_t slot : plan.slots_of(world.rank())) own_tokens_ += lengths[slot];
  if (world.size() > 1) samples_ = deliver(world, samples_, plan, batch_size);
  const std::vector<int64_t> index = index_by_slot(samples_, batch_size);
  for (const Slots& slots : plan.micro_batches_of(world.rank())) {
    std::vector<Sample>& micro_batch = micro_batches_.emplace_back();
    micro_batch.reserve(slots.size());
    for (const int32_t slot : slots) micro_batch.push_back(samples_[index[slot]]);
  }
}

}  // namespace bert
