// Turns text into token ids, by running the steps that pipeline.h describes.
#pragma once

#include <bitset>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/normalizer.h"
#include "tokenizer/pre_tokenizer.h"
#include "tokenizer/tokenizer_files.h"
#include "tokenizer/trie.h"
#include "tokenizer/word_model.h"

namespace bert {

// It gives the ids of Hugging Face's tokenizers, but adds no [CLS] or [SEP]: sequence_template() does that. Any thread
// may use it. For much text, BulkEncoder gives the same ids far sooner.
class Tokenizer {
 public:
  explicit Tokenizer(TokenizerFiles files);
  static Tokenizer load(const Path& path, const CaseOptions& options = {});

  const TokenizerFiles& files() const { return files_; }
  const Vocabulary& vocabulary() const { return files_.vocabulary; }
  const SequenceTemplate& sequence_template() const { return vocabulary().sequence_template; }
  int32_t size() const { return static_cast<int32_t>(files_.vocab_size); }
  const std::string& token(int32_t id) const { return vocabulary().tokens.at(id); }

  // The constructor refuses a vocabulary that lacks one of these.
  int32_t unk_id() const { return vocabulary().special.unk.value_or(0); }
  int32_t mask_id() const { return vocabulary().special.mask.value_or(0); }

  std::vector<int32_t> encode(std::string_view text) const;
  std::vector<Token> encode_with_spans(std::string_view text) const;
  // The text of the tokens, with single spaces between words.
  std::string decode(std::span<const int32_t> ids) const;

 private:
  friend class BulkEncoder;

  // Finds added tokens: either those that are sought in the raw text, or those sought in the normalised text.
  class AddedTokens {
   public:
    AddedTokens(const Vocabulary& vocabulary, bool normalized);
    // The leftmost match, and of those the longest. With no match, the span is empty and lies at the text's end.
    Token find(std::string_view text) const;
    const std::vector<std::string>& spellings() const { return spellings_; }

   private:
    std::vector<std::string> spellings_;
    std::bitset<256> first_bytes_;
    Trie trie_;
  };

  // One thread's working memory.
  struct Workspace {
    explicit Workspace(const Pipeline& pipeline) : normalizer(pipeline), pre_tokenizer(pipeline) {}

    Normalizer normalizer;
    PreTokenizer pre_tokenizer;
    std::string word;  // with its prefix
    WordModel::Scratch scratch;
    bool needs_spans = true;    // without it, the spans of `tokens` mean nothing
    std::vector<Token> tokens;  // the result, to which each call appends
  };

  // Encodes text from which the literal added tokens have been cut out.
  void encode_plain(std::string_view text, Workspace& work) const;
  void encode_word(const Word& word, Workspace& work) const;

  TokenizerFiles files_;
  std::shared_ptr<const WordModel> model_;
  AddedTokens literal_;
  AddedTokens normalized_;
};

}  // namespace bert
