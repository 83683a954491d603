// The first half of bert_data encode: tokenizes all the text into scratch files, which spool.h describes.
#pragma once

#include "cluster/world.h"
#include "corpus/spool.h"
#include "corpus/text/text_input.h"

namespace bert {

// Encodes all the input into `folder`, on every rank's threads, and logs what was read. Only rank 0 needs to have
// found the input's files.
Spool spool_text(const World& world, int threads, TextInput input, const Tokenizer& tokenizer, const Path& folder);

}  // namespace bert
