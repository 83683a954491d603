// Splits words as NLTK's word_tokenize does, which CMRC 2018's script runs on whatever is not Chinese.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace bert {

// The text is in lower case, has only plain spaces, and lacks the marks that the script drops. It is taken for one
// sentence: NLTK asks a trained model whether a full stop before a space ends one.
std::vector<std::u32string> treebank_words(std::u32string_view text);

}  // namespace bert
