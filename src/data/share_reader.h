#pragma once

#include <cstdint>
#include <exception>
#include <map>
#include <vector>

#include "data/dataset.h"
#include "data/sample_order.h"

namespace bert {

// Which part of the stream a rank reads.
struct ReadingPlan {
  uint64_t order_key = 0;
  int64_t first_position = 0;
  int64_t batch_size = 0;
  int64_t batches = 0;
  int rank = 0;
  int ranks = 1;
};

// Reads, batch after batch, the samples that lie in this rank's blocks. It holds at most two windows' blocks.
class ShareReader {
 public:
  ShareReader(const BlockSource& source, const ReadingPlan& plan);

  // Each sample carries its slot in the global batch.
  Samples next();
  // Reads one block that a later batch will need. Returns false if there is none. A fault waits for that batch.
  bool read_ahead();

 private:
  // A block, and the key of the epoch's samples in it.
  using Draw = std::pair<int64_t, uint64_t>;
  struct Loaded {
    Samples samples;
    std::exception_ptr fault;
  };

  void enter_next_window();
  Draw draw_of(const SampleOrder::Window& window, size_t index) const;
  const Loaded& load(Draw draw);
  std::vector<Draw> my_blocks(const SampleOrder::Window& window) const;

  const BlockSource& source_;
  ReadingPlan plan_;
  SampleOrder order_;
  int64_t position_;
  SampleOrder::Window window_;
  std::vector<SampleOrder::Row> rows_;
  std::vector<Draw> wanted_;  // this rank's blocks in this window and the next
  std::map<Draw, Loaded> loaded_;
};

}  // namespace bert
