// Characters as Hugging Face's tokenizers sees them.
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

// A set of Trait bits.
uint8_t traits_of(char32_t code);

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
void append(char32_t code, std::string& text);

enum class Form { nfd, nfkd };
void append_decomposed(char32_t code, Form form, std::u32string& codes);
int combining_class(char32_t code);
void append_lower(char32_t code, std::u32string& codes);
bool is_lower(char32_t code);
bool is_upper(char32_t code);

struct Utf8Counts {
  int64_t invalid_bytes = 0;
  int64_t multibyte_characters = 0;
};

// Removes each byte that is not UTF-8.
Utf8Counts repair_utf8(std::string& text);

}  // namespace bert::unicode
