// Reads the sentences of a tagging task, from CoNLL files or from tables whose rows hold lists.
#pragma once

#include "tasks/list_cells.h"

namespace bert {

// Every word is held as a string, which takes several times its bytes in the file.
inline constexpr int64_t kMaxTaggedBytes = 512 << 20;

struct TaggedSentence {
  // Of one word, where the file has a line for each.
  std::string place_of(size_t word) const;

  Names words;
  Names tags;                  // one for each word, or none
  std::string place;           // of its row, or the name of its CoNLL file
  std::vector<int32_t> lines;  // of the words, in a CoNLL file
};

struct TaggedSentences {
  static TaggedSentences read(const DataSource& source, const ListOptions& options);

  std::vector<TaggedSentence> sentences;
  ClassNames declared_tags;  // all that the first file could have, in its own order. Null if it does not tell
};

}  // namespace bert
