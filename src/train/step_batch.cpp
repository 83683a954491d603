#include "train/step_batch.h"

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

StepBatch::StepBatch(const World& world, GlobalBatch batch, const StepRules& rules) : samples_(std::move(batch.share)) {
  std::vector<SampleSize> sizes(batch.size());
  for (int64_t slot = 0; slot < batch.size(); ++slot) {
    const WorkCounts counts = rules.cost.counts(batch.lengths[slot], batch.masked[slot]);
    sizes[slot] = {batch.lengths[slot], batch.masked[slot], rules.cost.flops(counts)};
    counts_ += counts;
  }
  const StepPlan plan(sizes, world.size(), rules.micro_batches);
  fixed_micro_batch_count_ = plan.fixed_micro_batch_count();
  for (const int32_t slot : plan.slots_of(world.rank())) own_flops_ += sizes[slot].work;
  // The ranks vote before each micro-batch, so all must have as many.
  std::vector<Slots> own = plan.micro_batches_of(world.rank());
  if (const int64_t count = world.maximum(std::ssize(own)); count > std::ssize(own)) {
    own = plan.micro_batches_of(world.rank(), count);
  }

  if (world.size() > 1) samples_ = deliver(world, samples_, plan, batch.size());
  const std::vector<int64_t> index = index_by_slot(samples_, batch.size());
  for (const Slots& slots : own) {
    std::vector<Sample>& micro_batch = micro_batches_.emplace_back();
    micro_batch.reserve(slots.size());
    for (const int32_t slot : slots) micro_batch.push_back(samples_[index[slot]]);
  }
}

}  // namespace bert
