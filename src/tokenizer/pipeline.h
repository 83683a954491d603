// The steps that turn text into words, as plain data. Each has the name and the effect that it has in Hugging Face's
// tokenizers.
//
//   text -> added tokens are cut out -> normalizers -> pre-tokenizers -> words -> model -> ids -> sequence template
//
// To add a step, add it here, run it in normalizer.cpp or pre_tokenizer.cpp, and read and write it in
// pipeline_json.cpp. To add a model, add a TokenizerKind and a class in word_model.cpp. The compiler then points to
// every other place that must know of it.
#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tokenizer/unicode.h"

namespace bert {

// The model that cuts a word into tokens. tokenizer.json calls SentencePiece's model Unigram.
enum class TokenizerKind { wordpiece, sentencepiece };

namespace normalizers {

// BERT's four steps in one, in the order in which they run.
struct Bert {
  bool clean_text = true;   // drops control characters, and turns all white space into plain spaces
  bool isolate_cjk = true;  // puts spaces around each Chinese character
  bool strip_accents = true;
  bool lower_case = true;
  bool operator==(const Bert&) const = default;
};
// Replaces each occurrence of a string, which is not empty.
struct Replace {
  std::u32string pattern;
  std::u32string content;
  bool operator==(const Replace&) const = default;
};
// NFD or NFKD: writes an accented letter as the plain letter and its marks.
struct Decompose {
  unicode::Form form;
  bool operator==(const Decompose&) const = default;
};
// Drops all combining marks.
struct StripAccents {
  bool operator==(const StripAccents&) const = default;
};
struct Lowercase {
  bool operator==(const Lowercase&) const = default;
};
// Applies a SentencePiece model's own table of replacements.
struct Precompiled {
  std::string charsmap;
  bool operator==(const Precompiled&) const = default;
};

using Step = std::variant<Bert, Replace, Decompose, StripAccents, Lowercase, Precompiled>;

}  // namespace normalizers

enum class PreTokenizerStep {
  whitespace_split,  // cuts at white space, and drops it
  bert,              // does the same, and makes a word of each punctuation mark
  metaspace,         // cuts before each ▁, and puts one before every word that has none
};

// SentencePiece's sign for the start of a word.
constexpr std::string_view kWordStart = "▁";

// Where raw text can be cut without changing its ids, so that the pieces can be cached.
enum class WordCuts { none, at_spaces, at_spaces_and_punctuation };

struct Pipeline {
  // Whether a normalizer replaces strings, and so may change plain ASCII in more than its case.
  bool has_replacements() const;
  bool lowers_case() const;
  WordCuts word_cuts() const;

  bool operator==(const Pipeline&) const = default;

  std::vector<normalizers::Step> normalizers;
  std::vector<PreTokenizerStep> pre_tokenizers;
};

// The settings of Hugging Face's BertTokenizer and AlbertTokenizer. The older files store these, and no steps.
struct TextRules {
  TokenizerKind kind = TokenizerKind::wordpiece;
  bool lower_case = true;
  bool strip_accents = true;
  bool isolate_cjk = true;  // WordPiece only
  std::string charsmap;     // SentencePiece only: the model's table of replacements

  // The settings that come nearest to these steps.
  static TextRules of(TokenizerKind kind, const Pipeline& pipeline);
  // The steps that BertTokenizer or AlbertTokenizer builds from these settings.
  Pipeline pipeline() const;
  // Such as "lower-cased, accents stripped". Shards store these words, so they must not change.
  std::string describe() const;
};

}  // namespace bert
