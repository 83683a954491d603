#include "train/waiting_samples.h"

#include <utility>

#include "core/errors.h"

namespace bert {

void WaitingSamples::add(Samples share, std::span<const int32_t> lengths, std::span<const int32_t> masked) {
  const int64_t first_index = size();
  std::vector<int32_t> slots(lengths.size());
  for (size_t i = 0; i < lengths.size(); ++i, ++read_position_) {
    if (lengths[i] == 0) continue;
    slots[i] = narrow<int32_t>(size() - first_index);
    lengths_.push_back(lengths[i]);
    masked_.push_back(masked[i]);
    positions_.push_back(read_position_);
    tokens_before_.push_back(tokens_before_.back() + lengths[i]);
  }
  for (int64_t i = 0; i < share.size(); ++i) share.set_slot(i, slots[share[i].slot()]);
  reads_.push_back({std::move(share), first_index});
}

void WaitingSamples::serve(int64_t count, GlobalBatch& batch) {
  move_own_samples(count, batch);
  batch.lengths.insert(batch.lengths.end(), lengths_.begin(), lengths_.begin() + count);
  batch.masked.insert(batch.masked.end(), masked_.begin(), masked_.begin() + count);
  for (auto* values : {&lengths_, &masked_}) values->erase(values->begin(), values->begin() + count);
  for (auto* values : {&positions_, &tokens_before_}) values->erase(values->begin(), values->begin() + count);
}

void WaitingSamples::move_own_samples(int64_t count, GlobalBatch& batch) {
  if (batch.size() == 0 && count == size() && reads_.size() == 1 && reads_.front().first_index == 0) {
    batch.share = std::move(reads_.front().share);
    return reads_.clear();
  }
  for (auto& [share, first_index, row] : reads_) {
    for (; row < share.size() && first_index + share[row].slot() < count; ++row) {
      batch.share.add(share[row], narrow<int32_t>(batch.size() + first_index + share[row].slot()));
    }
    first_index -= count;
  }
  std::erase_if(reads_, [](const Read& read) { return read.rows_served == read.share.size(); });
}

}  // namespace bert
