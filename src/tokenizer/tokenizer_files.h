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
};

// What transformers must know of a model, so that its tokenizer makes only sequences that the model takes.
struct ModelLimits {
  int64_t positions = 0;
  int64_t trained_length = 0;  // the longest sequence of the run
  int64_t type_count = 0;
  bool needs_json = false;  // for this model, AutoTokenizer runs a tokenizer.json whatever class is stated
};

struct TokenizerFiles {
  // From a tokenizer.json, a vocab.txt, a SentencePiece model, a vocab.json with its merges.txt, or a Hugging Face
  // folder that has one of them.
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

  // Makes `contents` the files to put beside this model's weights.
  void fit_to_model(const ModelLimits& model);
  // For a model that is trained on words that each have a space before them, as a byte-level tokenizer must be told.
  void copy_with_prefix_space();
  // For a model that is trained on rows with no special tokens around them, as llm-pytorch's BPE makes.
  void copy_without_template();
  // For weights that have no rows for them. Returns their names.
  std::vector<std::string> drop_unnumbered_tokens();

  Path path;
  Vocabulary vocabulary;
  int64_t vocab_size = 0;
  // The last tokens may be special ones that the files name but give no id. They are numbered as in transformers.
  int64_t unnumbered_count = 0;
  std::optional<int64_t> pad_token_id;
  bool has_stray_capitals = false;              // no file states the case, and a few tokens have capitals
  std::string fingerprint;                      // of the tokens that the files give ids
  std::string steps;                            // checksum_of_steps
  std::map<std::string, std::string> contents;  // by name, the files of a folder that AutoTokenizer can load
  std::string json_without_template;  // a BPE's tokenizer.json as it was given, if `contents` only adds a template
  std::vector<std::string> warnings;
};

}  // namespace bert
