// Drops each document that has the same tokens as an earlier one.
#pragma once

#include "corpus/spool.h"

namespace bert {

// Writes a spool of the documents that stay, removes the old one's files, and logs what was dropped. It takes 16 bytes
// of memory for each document. The shards are then those that the text would give without its repeats.
Spool without_repeats(const Spool& spool);

}  // namespace bert
