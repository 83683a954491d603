// Runs a pipeline's normalizers on a text, and remembers where in that text each byte of the result came from.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/pipeline.h"

namespace bert {

// A range of bytes.
struct Span {
  size_t begin = 0;
  size_t end = 0;

  bool operator==(const Span&) const = default;
};

// It takes one text at a time, and reuses its memory.
class Normalizer {
 public:
  // `pipeline` must outlive it.
  explicit Normalizer(const Pipeline& pipeline)
      : pipeline_(pipeline), has_replacements_(pipeline.has_replacements()), lowers_case_(pipeline.lowers_case()) {}

  // The result lasts until the next call.
  std::string_view normalize(std::string_view text);
  // The bytes of the last text that a part of its result came from.
  Span origin_of(std::string_view part) const;

 private:
  struct Letter {
    char32_t code;
    Span origin;
  };

  void apply(const normalizers::Bert& step);
  void apply(const normalizers::Replace& step);
  void apply(const normalizers::Decompose& step);
  void apply(const normalizers::StripAccents& step);
  void apply(const normalizers::Lowercase& step);
  void apply(const normalizers::Precompiled& step);
  template <class Replace>
  void replace_each(const Replace& replace);
  void drop_letters(unicode::Trait trait);

  const Pipeline& pipeline_;
  bool has_replacements_;
  bool lowers_case_;
  std::vector<Letter> letters_;       // the text, as the steps so far have left it
  std::vector<Letter> next_letters_;  // what the current step makes of it
  std::u32string codes_;
  std::string result_;
  std::vector<Span> origins_;  // for each byte of the result; empty if every byte kept its place
};

}  // namespace bert
