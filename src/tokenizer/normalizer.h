// What BERT and ALBERT do to text before they look it up, step for step as Hugging Face's tokenizers does.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace bert {

enum class TokenizerKind { wordpiece, sentencepiece };

struct TextRules {
  TokenizerKind kind = TokenizerKind::wordpiece;
  bool lower_case = true;
  bool strip_accents = true;
  bool isolate_cjk = true;  // WordPiece only
  std::string charsmap;     // SentencePiece only: the model's compiled replacements

  // Such as "lower-cased, accents stripped".
  std::string describe() const;
};

// A range of bytes.
struct Span {
  size_t begin = 0;
  size_t end = 0;

  bool operator==(const Span&) const = default;
};

// Normalises one text at a time, and reuses its memory.
class Normalizer {
 public:
  explicit Normalizer(const TextRules& rules) : rules_(rules) {}

  // The result lasts until the next call.
  std::string_view normalize(std::string_view text);
  // The bytes of the last text that a part of its result came from.
  Span origin_of(std::string_view part) const;
  // Cuts a part of the result at spaces. WordPiece also isolates punctuation, and SentencePiece cuts before its ▁.
  const std::vector<std::string_view>& words_of(std::string_view part);

 private:
  struct Letter {
    char32_t code;
    Span origin;
  };

  template <class Replace>
  void replace_each(const Replace& replace);
  void clean();
  void join_quotes();
  void strip_accents();
  void apply_charsmap();

  const TextRules& rules_;
  std::vector<Letter> letters_;
  std::vector<Letter> next_letters_;
  std::u32string codes_;
  std::string result_;
  std::vector<Span> origins_;  // by byte of the result; empty if every byte kept its place
  std::vector<std::string_view> words_;
};

// SentencePiece's sign for the start of a word.
constexpr std::string_view kWordStart = "▁";

}  // namespace bert
