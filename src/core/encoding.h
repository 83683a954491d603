// Turns the bytes of a user's text file into UTF-8. Every reader of text goes through this file.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "core/files.h"

struct UConverter;

namespace bert {

// What a decoder left out. Each sequence is a stray byte, or the start of a character that lacks its end.
struct InvalidSequences {
  int64_t count = 0;
  const char* end_of_first = nullptr;  // points into the bytes that were being decoded
};

// Decodes UTF-8, UTF-16 or UTF-32 with ICU, a piece at a time. What is invalid is left out and counted.
class TextDecoder {
 public:
  // ICU tells the three apart by `start`, the file's first bytes. With none, the text is UTF-8.
  explicit TextDecoder(std::string_view start);
  TextDecoder(const TextDecoder&) = delete;  // ICU holds the address of `invalid`
  TextDecoder& operator=(const TextDecoder&) = delete;

  // Appends the text of the file's next bytes, which may end inside a character unless they are the last.
  void decode(std::string_view bytes, bool is_last, std::string& text);
  // The text of any of the file's bytes, with U+FFFD for what is invalid. It changes nothing here.
  std::string decode_alone(std::string_view bytes) const;

  std::string encoding = "UTF-8";
  InvalidSequences invalid;

 private:
  std::shared_ptr<UConverter> from_;
  std::shared_ptr<UConverter> to_;
};

// U+FEFF. At the start of a file it only marks the encoding, and is no part of the text.
constexpr std::string_view kByteOrderMark = "\uFEFF";

// What `copy` leaves at the end of a file on Windows.
constexpr char kWindowsEndMark = '\x1A';

[[noreturn]] void refuse_zero_bytes(const Path& path);
[[noreturn]] void refuse_encoding(const Path& path, int64_t line, const std::string& encoding);

// CRLF becomes LF. So does a bare CR, in a text that has no other line ends.
std::string with_line_feeds(std::string_view rest);

// A whole text file, with no byte-order mark and with LF line ends. A file with invalid bytes is refused.
std::string read_text(const Path& path, int64_t max_bytes);

// Whether there is only white space of any script, and characters of no width.
bool is_invisible(std::string_view text);

// Checks text that does not come from a text file, such as an argument.
bool is_utf8(std::string_view bytes);

}  // namespace bert
