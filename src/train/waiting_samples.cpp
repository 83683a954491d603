#include "train/waiting_samples.h"

#include <utility>

#include "core/errors.h"

namespace bert {
namespace {

// Removes them from `values`.
template <class Value>
std::vector<Value> take_first(std::vector<Value>& values, int64_t count) {
  std::vector<Value> first(values.begin(), values.begin() + count);
  values.erase(values.begin(), values.begin() + count);
  return first;
}

}  // namespace

void GlobalBatch::append(GlobalBatch more) {
  if (size() == 0) {
    *this = std::move(more);
    return;
  }
  for (int64_t i = 0; i < more.share.size(); ++i) {
    share.add(more.share[i], narrow<int32_t>(size() + more.share[i].slot()));
  }
  lengths.insert(lengths.end(), more.lengths.begin(), more.lengths.end());
  masked.insert(masked.end(), more.masked.begin(), more.masked.end());
}

void WaitingSamples::add(Samples share, std::span<const int32_t> lengths, std::span<const int32_t> masked) {
  GlobalBatch read{std::move(share)};
  std::vector<int32_t> slots(lengths.size());  // without the gaps
  for (size_t i = 0; i < lengths.size(); ++i, ++read_position_) {
    if (lengths[i] == 0) continue;
    slots[i] = narrow<int32_t>(read.size());
    read.lengths.push_back(lengths[i]);
    read.masked.push_back(masked[i]);
    positions_.push_back(read_position_);
    tokens_before_.push_back(tokens_before_.back() + lengths[i]);
  }
  for (int64_t i = 0; i < read.share.size(); ++i) read.share.set_slot(i, slots[read.share[i].slot()]);
  batch_.append(std::move(read));
}

GlobalBatch WaitingSamples::take(int64_t count) {
  take_first(positions_, count);
  take_first(tokens_before_, count);
  if (count == size()) return std::exchange(batch_, {});
  GlobalBatch first{.lengths = take_first(batch_.lengths, count), .masked = take_first(batch_.masked, count)};
  const Samples all = std::exchange(batch_.share, {});
  for (int64_t i = 0; i < all.size(); ++i) {
    const int32_t slot = all[i].slot();
    slot < count ? first.share.add(all[i], slot) : batch_.share.add(all[i], static_cast<int32_t>(slot - count));
  }
  return first;
}

}  // namespace bert
