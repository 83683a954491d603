// The first half of bert_data encode: tokenizes all the text into scratch files, which spool.h describes.
#pragma once

#include "cluster/world.h"
#include "corpus/spool.h"
#include "corpus/text/text_input.h"
#include "corpus/text_losses.h"

namespace bert {

struct SpooledText {
  Spool spool;
  int64_t long_words = 0;  // the unknown tokens that a warning has put down to the limit on a word's length
};

// Encodes all the input into `folder`, on every rank's threads, and logs what was read and lost. Only rank 0 needs to
// have found the input's files.
SpooledText spool_text(const World& world, int threads, TextInput input, const Tokenizer& tokenizer,
                       const Path& folder);

}  // namespace bert
