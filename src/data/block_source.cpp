#include "data/block_source.h"

#include <algorithm>
#include <exception>
#include <map>

#include "data/sample_order.h"

namespace bert {
namespace {

class BlockStream final : public SampleStream {
 public:
  BlockStream(const BlockSource& source, const StreamOptions& options)
      : source_(source), options_(options), order_(source.block_sizes(), options.order_key, options.window_blocks) {}

  void seek(int64_t position) override {
    position_ = position;
    window_ = {};
  }

  void read(int32_t count, int32_t first_slot, Samples& share) override {
    for (int32_t slot = first_slot; slot < first_slot + count; ++slot, ++position_) {
      if (position_ >= window_.end_position()) enter_window();
      const auto [block_index, row] = rows_[position_ - window_.first_position];
      if (window_.reader_of(block_index, options_.ranks) != options_.rank) continue;
      const Loaded& block = load(draw_of(window_, block_index));
      if (block.fault) std::rethrow_exception(block.fault);
      if (row < block.samples.size()) share.add(block.samples[row], slot);
    }
  }

  bool read_ahead() override {
    const auto unread = std::ranges::find_if(wanted_, [&](Draw draw) { return !loaded_.contains(draw); });
    if (unread == wanted_.end()) return false;
    load(*unread);
    return true;
  }

 private:
  // A block, and the key of the epoch's samples in it.
  using Draw = std::pair<int64_t, uint64_t>;
  struct Loaded {
    Samples samples;
    std::exception_ptr fault;
  };

  void enter_window() {
    window_ = order_.window_at(position_);
    rows_ = order_.rows_of(window_);
    wanted_ = own_blocks(window_);
    if (window_.end_position() < options_.end_position) {
      for (const Draw& draw : own_blocks(order_.window_at(window_.end_position()))) wanted_.push_back(draw);
    }
    std::erase_if(loaded_, [&](const auto& entry) { return std::ranges::find(wanted_, entry.first) == wanted_.end(); });
  }

  Draw draw_of(const SampleOrder::Window& window, size_t index) const {
    // With one key for all epochs, a small set of stored samples is read only once.
    return {window.blocks[index], source_.is_drawn_afresh() ? window.epoch_key : 0};
  }

  const Loaded& load(Draw draw) {
    const auto [entry, is_new] = loaded_.try_emplace(draw);
    try {
      if (is_new) entry->second.samples = source_.read_block(draw.first, draw.second);
    } catch (const std::exception&) {
      entry->second.fault = std::current_exception();
    }
    return entry->second;
  }

  std::vector<Draw> own_blocks(const SampleOrder::Window& window) const {
    std::vector<Draw> own;
    for (size_t index = 0; index < window.blocks.size(); ++index) {
      if (window.reader_of(index, options_.ranks) == options_.rank) own.push_back(draw_of(window, index));
    }
    return own;
  }

  const BlockSource& source_;
  StreamOptions options_;
  SampleOrder order_;
  int64_t position_ = 0;
  SampleOrder::Window window_;
  std::vector<SampleOrder::Row> rows_;
  std::vector<Draw> wanted_;  // this rank's blocks in this window and the next
  std::map<Draw, Loaded> loaded_;
};

}  // namespace

std::unique_ptr<SampleStream> BlockSource::open_stream(const StreamOptions& options) const {
  return std::make_unique<BlockStream>(*this, options);
}

Samples BlockSource::typical_samples(int64_t places) const {
  const int64_t blocks = std::ssize(block_sizes());
  const int64_t wanted = std::min(blocks, places);
  Samples samples;
  for (int64_t place = 0; place < wanted; ++place) {
    const Samples block = read_block(place * blocks / wanted, 0);
    for (int64_t row = 0; row < block.size(); ++row) samples.add(block[row], 0);
  }
  return samples;
}

}  // namespace bert
