#include "data/share_reader.h"

#include <algorithm>

namespace bert {

ShareReader::ShareReader(const BlockSource& source, const ReadingPlan& plan)
    : source_(source), plan_(plan), order_(source.block_sizes(), plan.order_key), position_(plan.first_position) {}

Samples ShareReader::next() {
  Samples share;
  for (int32_t slot = 0; slot < plan_.batch_size; ++slot, ++position_) {
    if (position_ >= window_.end_position()) enter_next_window();
    const auto [block_index, row] = rows_[position_ - window_.first_position];
    if (window_.reader_of(block_index, plan_.ranks) != plan_.rank) continue;
    const Loaded& block = load(window_.blocks[block_index]);
    if (block.fault) std::rethrow_exception(block.fault);
    share.add(block.samples[row], slot);
  }
  return share;
}

bool ShareReader::read_ahead() {
  const auto unread = std::ranges::find_if(wanted_, [&](int64_t block) { return !loaded_.contains(block); });
  if (unread == wanted_.end()) return false;
  load(*unread);
  return true;
}

void ShareReader::enter_next_window() {
  window_ = order_.window_at(position_);
  rows_ = order_.rows_of(window_);
  wanted_ = my_blocks(window_);
  if (window_.end_position() < plan_.first_position + plan_.batches * plan_.batch_size) {
    for (const int64_t block : my_blocks(order_.window_at(window_.end_position()))) wanted_.push_back(block);
  }
  std::erase_if(loaded_, [&](const auto& entry) { return std::ranges::find(wanted_, entry.first) == wanted_.end(); });
}

const ShareReader::Loaded& ShareReader::load(int64_t block) {
  const auto [entry, is_new] = loaded_.try_emplace(block);
  try {
    if (is_new) entry->second.samples = source_.read_block(block);
  } catch (const std::exception&) {
    entry->second.fault = std::current_exception();
  }
  return entry->second;
}

std::vector<int64_t> ShareReader::my_blocks(const SampleOrder::Window& window) const {
  std::vector<int64_t> mine;
  for (size_t index = 0; index < window.blocks.size(); ++index) {
    if (window.reader_of(index, plan_.ranks) == plan_.rank) mine.push_back(window.blocks[index]);
  }
  return mine;
}

}  // namespace bert
