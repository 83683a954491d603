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
    const Loaded& block = load(draw_of(window_, block_index));
    if (block.fault) std::rethrow_exception(block.fault);
    share.add(block.samples[row], slot);
  }
  return share;
}

bool ShareReader::read_ahead() {
  const auto unread = std::ranges::find_if(wanted_, [&](Draw draw) { return !loaded_.contains(draw); });
  if (unread == wanted_.end()) return false;
  load(*unread);
  return true;
}

void ShareReader::enter_next_window() {
  window_ = order_.window_at(position_);
  rows_ = order_.rows_of(window_);
  wanted_ = my_blocks(window_);
  if (window_.end_position() < plan_.first_position + plan_.batches * plan_.batch_size) {
    for (const Draw& draw : my_blocks(order_.window_at(window_.end_position()))) wanted_.push_back(draw);
  }
  std::erase_if(loaded_, [&](const auto& entry) { return std::ranges::find(wanted_, entry.first) == wanted_.end(); });
}

ShareReader::Draw ShareReader::draw_of(const SampleOrder::Window& window, size_t index) const {
  // With one key for all epochs, a small set of stored samples is read only once.
  return {window.blocks[index], source_.is_drawn_afresh() ? window.epoch_key : 0};
}

const ShareReader::Loaded& ShareReader::load(Draw draw) {
  const auto [entry, is_new] = loaded_.try_emplace(draw);
  try {
    if (is_new) entry->second.samples = source_.read_block(draw.first, draw.second);
  } catch (const std::exception&) {
    entry->second.fault = std::current_exception();
  }
  return entry->second;
}

std::vector<ShareReader::Draw> ShareReader::my_blocks(const SampleOrder::Window& window) const {
  std::vector<Draw> mine;
  for (size_t index = 0; index < window.blocks.size(); ++index) {
    if (window.reader_of(index, plan_.ranks) == plan_.rank) mine.push_back(draw_of(window, index));
  }
  return mine;
}

}  // namespace bert
