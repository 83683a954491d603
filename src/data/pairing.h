// BERT's and ALBERT's way of cutting documents into sequences, within one block.
#pragma once

#include <cstdint>

#include "data/masker.h"
#include "data/token_block.h"

namespace bert {

// The least sequence_length that has room for the special tokens and one token in each segment.
constexpr int64_t shortest_sequence(SentenceTask task) { return task == SentenceTask::none ? 3 : 5; }

// About as many as one pass over the block gives. It is fixed, so that a position in the stream can be found.
int64_t samples_in(const BlockCounts& block, SentenceTask task, int64_t length);

// Exactly that many. A pair task needs a block of at least two documents.
Samples draw_samples(TokenBlock block, SentenceTask task, int64_t length, const MaskRules& rules, uint64_t key);

}  // namespace bert
