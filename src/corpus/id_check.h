// Judges whether a table's ids are those of the tokenizer that the user has given.
#pragma once

#include "corpus/text/text_input.h"
#include "tokenizer/tokenizer.h"

namespace bert {

// Any number below the vocabulary's size is an id, so this looks at whether the first rows read as text. A sign
// against that earns a warning. With another tokenizer's [CLS] before each row as well, they are refused.
// It is no proof: RoBERTa's ids pass for XLM-R's.
void check_ids_against_tokenizer(const TextInput& input, const Tokenizer& tokenizer);

}  // namespace bert
