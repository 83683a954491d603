// Hides some of a sequence's tokens, for the masked language model to predict.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "data/samples.h"
#include "data/sampling.h"
#include "tokenizer/tokenizer_files.h"

namespace bert {

// What drawing and masking sequences need to know of a tokenizer.
struct MaskRules {
  enum class Role : uint8_t { special, word_start, continuation };

  MaskRules(const TokenizerFiles& tokenizer, Masking masking, const MaskShares& shares = {});

  Masking masking;
  MaskShares shares;
  SequenceTemplate sequence_template;
  int32_t mask;
  std::vector<Role> roles;  // by id. With token masking, every token is a word
};

// Chooses a share of a sequence's tokens. Each becomes [MASK], stays, or becomes any token.
class Masker {
 public:
  // For a length that includes the special tokens.
  static int32_t predictions(int64_t length, const MaskShares& shares = {});

  Masker(const MaskRules& rules, uint64_t key) : rules_(rules), random_(key) {}

  // Masks the sequence in place and adds it to `samples`. A token is never masked where `spared`, if given, is not 0.
  void add(TokenSequence& sequence, int32_t label, Samples& samples, std::span<const int32_t> spared = {});

 private:
  struct Word {
    int32_t begin;
    int32_t end;
  };

  void find_words(std::span<const int32_t> tokens, std::span<const int32_t> spared);
  void choose_positions(int32_t count);

  const MaskRules& rules_;
  RandomStream random_;
  std::vector<Word> words_;
  std::vector<int32_t> order_;     // of words_
  std::vector<uint8_t> is_taken_;  // by word
  std::vector<int32_t> positions_;
  std::vector<int32_t> true_ids_;
};

}  // namespace bert
