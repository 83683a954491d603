// Counts what of a fine-tuning task's text the model will not see, so that the run can say so before its first step.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "tokenizer/tokenizer.h"

namespace bert {

// The tokens that are [UNK].
class UnknownTokens {
 public:
  explicit UnknownTokens(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  void add(std::span<const int32_t> ids);
  // `data` is train_data or eval_data.
  void warn(const char* data) const;

 private:
  const Tokenizer& tokenizer_;
  int64_t tokens_ = 0;
  int64_t unknown_ = 0;
};

// The texts that were cut short to fit a limit.
class CutTexts {
 public:
  void add(size_t tokens, size_t room);
  // It is a warning if most were cut. `texts` is such as "examples of train_data", and `key` is what sets `limit`.
  void tell(const std::string& texts, const char* key, int64_t limit) const;

 private:
  int64_t texts_ = 0;
  int64_t cut_texts_ = 0;
  size_t tokens_ = 0;
  size_t cut_tokens_ = 0;
};

}  // namespace bert
