#include "train/batch_feed.h"

#include <algorithm>
#include <utility>

#include "core/progress.h"
#include "core/tensor.h"

namespace bert {
namespace {

ReadingPlan for_own_rank(const World& world, ReadingPlan plan) {
  plan.rank = world.rank();
  plan.ranks = world.size();
  return plan;
}

// Removes them from `values`.
template <class Value>
std::vector<Value> take_first(std::vector<Value>& values, int64_t count) {
  std::vector<Value> first(values.begin(), values.begin() + count);
  values.erase(values.begin(), values.begin() + count);
  return first;
}

}  // namespace

BatchFeed::BatchFeed(const World& world, const SampleSource& source, const ReadingPlan& plan)
    : world_(world),
      plan_(for_own_rank(world, plan)),
      prefetcher_(source, plan_),
      position_(plan.first_position),
      read_position_(plan.first_position) {}

GlobalBatch BatchFeed::next(const BatchSize& size) {
  progress::enter("reading data");
  int64_t count = 0;
  for (int64_t room = size.count; room > 0;) {
    if (count == waiting_.size()) {
      if (read_more()) continue;
      break;
    }
    room -= size.unit == BatchUnit::tokens ? waiting_.lengths[count] : 1;
    if (room >= 0) ++count;
  }
  return take(count);
}

bool BatchFeed::read_more() {
  if (read_position_ >= plan_.end()) return false;
  const int64_t positions = plan_.size_from(read_position_);
  Samples read;
  world_.together([&] { read = prefetcher_.next(); });

  std::vector<int32_t> counts(2 * positions);
  const auto lengths = std::span(counts).first(positions);
  const auto masked = std::span(counts).last(positions);
  for (int64_t i = 0; i < read.size(); ++i) {
    lengths[read[i].slot()] = read[i].length();
    masked[read[i].slot()] = read[i].masked_count();
  }
  world_.sum(counts);

  std::vector<int32_t> slots(positions);  // among those that wait
  for (int64_t i = 0; i < positions; ++i) {
    if (lengths[i] == 0) continue;  // a gap
    slots[i] = narrow<int32_t>(waiting_.size());
    waiting_.lengths.push_back(lengths[i]);
    waiting_.masked.push_back(masked[i]);
    waiting_positions_.push_back(read_position_ + i);
  }
  read_position_ += positions;
  if (waiting_.share.size() == 0) {
    for (int64_t i = 0; i < read.size(); ++i) read.set_slot(i, slots[read[i].slot()]);
    waiting_.share = std::move(read);
  } else {
    for (int64_t i = 0; i < read.size(); ++i) waiting_.share.add(read[i], slots[read[i].slot()]);
  }
  return true;
}

GlobalBatch BatchFeed::take(int64_t count) {
  if (count == 0) return {};
  position_ = take_first(waiting_positions_, count).back() + 1;
  if (count == waiting_.size()) return std::exchange(waiting_, {});
  GlobalBatch batch{.lengths = take_first(waiting_.lengths, count), .masked = take_first(waiting_.masked, count)};
  const Samples all = std::exchange(waiting_.share, {});
  for (int64_t i = 0; i < all.size(); ++i) {
    const int32_t slot = all[i].slot();
    slot < count ? batch.share.add(all[i], slot) : waiting_.share.add(all[i], static_cast<int32_t>(slot - count));
  }
  return batch;
}

ReadingPlan evaluation_reading(const SampleSource& source, int64_t epoch_positions, int64_t samples, int64_t at_once) {
  const int64_t end = source.has_gaps() ? epoch_positions : std::min(samples, epoch_positions);
  const int64_t size = std::min(at_once, end);
  return {.batch_size = size, .batches = ceil_div(end, size), .end_position = end};
}

}  // namespace bert
