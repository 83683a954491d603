#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "core/files.h"

namespace bert {

// What training needs of a WordPiece tokenizer: its size, and the files that make a checkpoint loadable.
struct TokenizerFiles {
  // From a vocab.txt, a tokenizer.json, or a Hugging Face folder that has one of them.
  static TokenizerFiles load(const Path& path);
  static bool exists_in(const Path& folder);

  int64_t vocab_size = 0;
  std::optional<int64_t> pad_token_id;
  std::string fingerprint;                      // of the tokens and their ids
  std::map<std::string, std::string> contents;  // by file name
};

}  // namespace bert
