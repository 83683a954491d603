// Decides which documents go into which shard. The plan depends on the documents alone, not on threads or ranks.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "corpus/spool.h"
#include "data/shard.h"

namespace bert {

// Holds out `held` of the `documents`, evenly spread. The parts of a long document that was cut stay together.
struct Holdout {
  bool holds(int64_t document) const;

  int64_t held = 0;
  int64_t documents = 1;
};

struct PlannedShard {
  bool is_held_out = false;
  int64_t number = 0;  // among the training shards, or among the held-out ones
  int64_t first_token = 0;
  int64_t first_document = 0;  // a document that was cut counts as one
  Holdout holdout;
  BlockCounts counts;
  int64_t cuts = 0;  // made in long documents
};

// Every shard gets at least two documents. Text that cannot give that is refused.
std::vector<PlannedShard> plan_shards(const Spool& spool, double holdout_share, std::optional<int64_t> most_shards);

}  // namespace bert
