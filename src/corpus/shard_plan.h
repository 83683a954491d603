// Which documents go into which shard. It depends on the stream of documents alone.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "corpus/spool.h"
#include "data/shard.h"

namespace bert {

// So many of so many documents, evenly spread. The cuts of a long document stay together.
struct Holdout {
  bool holds(int64_t document) const;

  int64_t held = 0;
  int64_t documents = 1;
};

struct PlannedShard {
  bool is_held_out = false;
  int64_t number = 0;  // among its kind
  int64_t first_token = 0;
  int64_t first_document = 0;  // uncut ones are counted
  Holdout holdout;
  BlockCounts counts;
  int64_t cuts = 0;  // made in long documents
};

// Every shard gets at least two documents. Text that cannot give that is refused.
std::vector<PlannedShard> plan_shards(const Spool& spool, double holdout_share, std::optional<int64_t> most_shards);

}  // namespace bert
