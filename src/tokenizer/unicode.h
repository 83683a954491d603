// Classifies and transforms characters exactly as Hugging Face's tokenizers does.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace bert::unicode {

constexpr char32_t kReplacement = 0xFFFD;

enum Trait : uint8_t {
  kDropped = 1,  // controls, format characters and private use
  kSpace = 2,
  kCjk = 4,
  kPunctuation = 8,
  kAccent = 16,  // what BERT strips: marks that take no space
  kMark = 32,    // what ALBERT strips: all marks
};

// For each code point, a set of Trait bits.
const uint8_t* make_traits();
inline uint8_t traits_of(char32_t code) {
  static const uint8_t* const traits = make_traits();
  return traits[code];
}

struct Decoded {
  char32_t code;
  int32_t bytes;
};

// The first character of text that is not empty. A byte that starts none is kReplacement, one byte long.
Decoded decode_multibyte(std::string_view text);
inline Decoded decode(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  return first < 0x80 ? Decoded{first, 1} : decode_multibyte(text);
}

void append_multibyte(char32_t code, std::string& text);
inline void append(char32_t code, std::string& text) {
  code < 0x80 ? text.push_back(static_cast<char>(code)) : append_multibyte(code, text);
}

std::u32string codes_of(std::string_view text);
std::string text_of(std::u32string_view codes);
// Of valid UTF-8.
size_t count_characters(std::string_view text);

enum class Form { nfd, nfkd };
void append_decomposed(char32_t code, Form form, std::u32string& codes);
int combining_class(char32_t code);
void append_lower(char32_t code, std::u32string& codes);
bool is_lower(char32_t code);
bool is_upper(char32_t code);

}  // namespace bert::unicode
