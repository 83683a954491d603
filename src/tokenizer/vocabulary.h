// A tokenizer as data: its tokens, its steps and its template, whichever files they came from.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tokenizer/pipeline.h"
#include "tokenizer/sequence_template.h"

namespace bert {

// A token that is cut out of the text wherever it stands, before the rest is split into words.
struct AddedToken {
  int32_t id = 0;
  bool is_special = true;
  bool is_normalized = false;  // it is sought in the normalised text
};

struct SpecialIds {
  std::optional<int32_t> pad, unk, cls, sep, mask;
};

struct Vocabulary {
  TextRules rules;                  // the kind of model, and the case settings that shards record
  Pipeline pipeline;                // the steps that are run on text
  std::vector<std::string> tokens;  // by id
  size_t piece_count = 0;           // the tokens after these are only added ones
  std::vector<double> scores;       // SentencePiece: each piece's log probability
  std::vector<AddedToken> added;
  SpecialIds special;
  SequenceTemplate sequence_template;
  size_t max_word_letters = 100;  // WordPiece: a longer word is unknown
  // If not empty, why we cannot give Hugging Face's ids. It is refused only where text is encoded, so that a run can
  // still train on shards that hold ids, and copy such a tokenizer into its checkpoints.
  std::string obstacle;
  // The first of tokenizer.json's steps that we cannot run. It is an obstacle unless the folder's settings replace
  // them.
  std::string unknown_step;

  std::optional<int32_t> find(std::string_view token) const;
  bool is_added(int32_t id) const;
  // False for a token that continues the word before it.
  bool starts_word(int32_t id) const;
};

}  // namespace bert
