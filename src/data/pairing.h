// Draws training sequences from a block of documents: single segments, or pairs for a sentence task.
#pragma once

#include <cstdint>
#include <optional>

#include "data/masker.h"
#include "data/token_block.h"

namespace bert {

constexpr SequenceForm form_of(SentenceTask task) {
  return task == SentenceTask::none ? SequenceForm::single : SequenceForm::pair;
}

// The sequences that are wanted of a block.
struct Drawing {
  SentenceTask task = SentenceTask::nsp;
  int64_t length = 0;
  bool full_sentences = false;   // rows go on across documents. It needs no sentence task, and a separator
  bool whole_documents = false;  // a document is cut only if it is too long. It needs no sentence task
};

// What full sentences put between two documents: the token that ends a sequence, if there is one.
std::optional<int32_t> separator_of(const SequenceTemplate& sequence_template);

// How many tokens of text fit in a sequence.
int32_t room_in(const Drawing& drawing, const SequenceTemplate& sequence_template);

// The least sequence_length that has room for the special tokens and one token in each segment.
int64_t shortest_sequence(SentenceTask task, const SequenceTemplate& sequence_template);

// How many samples a block gives in each epoch: about as many as use its text once. The number depends on no random
// draw, so that a resumed run can find its place without reading the blocks before it. For whole documents it is
// a bound, since their number depends on their lengths.
int64_t samples_in(const BlockCounts& block, const Drawing& drawing, const SequenceTemplate& sequence_template);

// Draws that many, or of whole documents as many as there are. A pair task needs a block of at least two documents.
Samples draw_samples(TokenBlock block, const Drawing& drawing, const MaskRules& rules, uint64_t key);

}  // namespace bert
