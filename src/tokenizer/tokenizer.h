#pragma once

#include <bitset>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/tokenizer_files.h"
#include "tokenizer/trie.h"

namespace bert {

struct Token {
  int32_t id = 0;
  Span span;  // in the text that was encoded
};

// WordPiece or SentencePiece, with the ids of Hugging Face's BertTokenizer or AlbertTokenizer. Any thread may use it.
// It adds no [CLS] or [SEP]. For much text, BulkEncoder gives the same ids far sooner.
class Tokenizer {
 public:
  explicit Tokenizer(TokenizerFiles files);
  static Tokenizer load(const Path& path, const CaseOptions& options = {});

  const TokenizerFiles& files() const { return files_; }
  const Vocabulary& vocabulary() const { return files_.vocabulary; }
  int32_t size() const { return static_cast<int32_t>(files_.vocab_size); }
  const std::string& token(int32_t id) const { return vocabulary().tokens.at(id); }

  // The constructor has made sure of these.
  int32_t unk_id() const { return vocabulary().special.unk.value_or(0); }
  int32_t cls_id() const { return vocabulary().special.cls.value_or(0); }
  int32_t sep_id() const { return vocabulary().special.sep.value_or(0); }
  int32_t mask_id() const { return vocabulary().special.mask.value_or(0); }

  std::vector<int32_t> encode(std::string_view text) const;
  std::vector<Token> encode_with_spans(std::string_view text) const;
  // Words joined by single spaces.
  std::string decode(std::span<const int32_t> ids) const;

 private:
  friend class BulkEncoder;

  // The added tokens that are sought in one form of the text.
  class AddedTokens {
   public:
    AddedTokens(const Vocabulary& vocabulary, bool normalized);
    // The leftmost, and of those the longest. With none, an empty span at the text's end.
    Token find(std::string_view text) const;
    const std::vector<std::string>& spellings() const { return spellings_; }

   private:
    std::vector<std::string> spellings_;
    std::bitset<256> first_bytes_;
    Trie trie_;
  };

  // One thread's working memory.
  struct Workspace {
    explicit Workspace(const Vocabulary& vocabulary) : normalizer(vocabulary.rules) {}

    struct Path {
      double score = 0;
      Trie::Match last;
    };
    Normalizer normalizer;
    std::vector<Token> tokens;  // the result, which grows
    std::string word;
    std::vector<Path> best;  // by the byte of `word` where it ends
  };

  // For text that holds no added token but normalised ones.
  void encode_plain(std::string_view text, Workspace& work) const;
  void encode_wordpiece(std::string_view word, Workspace& work) const;
  void encode_unigram(std::string_view word, Workspace& work) const;

  TokenizerFiles files_;
  Trie pieces_;
  Trie::Node continuation_;  // after "##"
  double unknown_score_ = 0;
  AddedTokens literal_;
  AddedTokens normalized_;
};

}  // namespace bert
