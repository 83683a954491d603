// Declares bert_data's four commands and their options, which docs/data.md and docs/vocabularies.md describe.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cluster/world.h"
#include "corpus/text/text_input.h"
#include "data/pairing.h"
#include "tokenizer/tokenizer_files.h"

namespace bert {

// What vocab and encode read, and where they write.
struct Conversion {
  // All ranks call this together.
  int count_threads(const World& world) const;

  std::vector<std::string> paths;
  TextInput input;  // its files are found later
  Path output;
  bool overwrite = false;
  std::optional<int> threads;
};

struct TokenizerChoice {
  // Logs the loader's warnings.
  TokenizerFiles load() const;

  Path path;
  CaseOptions options;
};

enum class VocabularyType { wordpiece, sentencepiece, bpe, characters };
inline constexpr std::array<const char*, 4> kVocabularyTypeNames = {"wordpiece", "sentencepiece", "bpe", "characters"};

struct VocabOptions {
  std::optional<int64_t> size;
  VocabularyType type = VocabularyType::wordpiece;
};

// It has one of the two.
struct ExtendOptions {
  std::optional<int64_t> count;  // of the most useful words
  Path list;
};

struct EncodeOptions {
  std::optional<int64_t> most_shards;
  double holdout_share = 0;
  bool deduplicates = false;
};

struct InspectOptions {
  Path path;
  bool is_quick = false;
  // For the sequences drawn from token shards.
  Drawing drawing = {.length = 128};
  Masking masking = Masking::token;
  MaskShares mask_shares;
};

// Only encode can use more than one rank.
void run_vocab(const World& world, const Conversion& conversion, const CaseOptions& casing,
               const VocabOptions& options);
void run_extend(const World& world, const Conversion& conversion, const TokenizerChoice& choice,
                const ExtendOptions& options);
void run_encode(const World& world, const Conversion& conversion, const TokenizerChoice& choice,
                const EncodeOptions& options);
void run_tokenize(const TokenizerChoice& choice, const Path& file);
void run_inspect(const World& world, TokenizerChoice choice, const InspectOptions& options);

}  // namespace bert
