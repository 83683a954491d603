// Loads a tokenizer from any of the files that store one, and keeps the files that a checkpoint needs of it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/files.h"
#include "tokenizer/vocabulary.h"

namespace bert {

// Settings that win over a tokenizer's own.
struct CaseOptions {
  std::optional<bool> lower_case;
  std::optional<bool> strip_accents;  // follows a lower_case given here
  // Where no file states the case: guess it from the tokens, or else lower-case as Hugging Face does.
  bool guess_case = true;
};

struct TokenizerFiles {
  // From a vocab.txt, a SentencePiece model, a tokenizer.json, or a Hugging Face folder that has one of them.
  static TokenizerFiles load(const Path& path, const CaseOptions& options = {});
  static bool exists_in(const Path& folder);
  // Whether a file of this name has a say in how its folder loads.
  static bool is_file_name(const std::string& name);

  // Whether this is one of the files at `path`, or beside it, that store a tokenizer.
  bool owns(const Path& file) const;
  // Refuses a tokenizer that lacks a special token that masking needs.
  void require_special_tokens() const;
  // The same, and also one that cannot encode text because of an obstacle.
  void require_runnable() const;

  Path path;
  Vocabulary vocabulary;
  int64_t vocab_size = 0;
  std::optional<int64_t> pad_token_id;
  std::string fingerprint;                      // of the tokens and their ids
  std::map<std::string, std::string> contents;  // by name, the files of a folder that AutoTokenizer can load
  std::vector<std::string> warnings;
};

}  // namespace bert
