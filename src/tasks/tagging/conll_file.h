// Reads CoNLL's format: a word on each line with its tags in further columns, and an empty line after each sentence.
#pragma once

#include "tasks/tagging/tagged_sentences.h"

namespace bert {

// Unless `columns` numbers them, the word is in the first column and its tag in the last.
std::vector<TaggedSentence> read_conll(const FilePart& file, const ColumnChoice& columns);

}  // namespace bert
