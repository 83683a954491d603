// Decides which of the files that the user's paths reach are the corpus.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "corpus/text/text_input.h"

namespace bert {

// Each of `paths` is a file, folder, glob or `-`. A file that is named or matched is always taken. Of those in a
// folder, it leaves out a data set's descriptions and other splits, what our programs wrote, those in `output`, and
// those for which `is_tokenizers` holds. It logs what it leaves out, and warns of what it takes in doubt. Source code
// is in no doubt if the input is verbatim.
std::vector<Path> choose_text_files(const std::vector<std::string>& paths, const Path& output, const TextInput& input,
                                    const std::function<bool(const Path&)>& is_tokenizers = {});

}  // namespace bert
