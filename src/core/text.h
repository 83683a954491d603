#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/files.h"

namespace bert {

// A text file as UTF-8 with LF line ends, whether it was saved with a BOM, as UTF-16, or with CRLF or CR.
std::string read_text(const Path& path, int64_t max_bytes);

// The wide encoding that the first bytes announce, or null. Text without a BOM is taken to start with ASCII.
const char* wide_encoding(std::string_view bytes);
bool is_utf8(std::string_view bytes);

// Turns text in a wide encoding into UTF-8.
class Transcoder {
 public:
  // Refuses the file at `path` if this system cannot convert it.
  Transcoder(const char* encoding, const Path& path);

  // Takes whole, valid characters off the front of `input` while they fit, and returns the bytes written.
  size_t convert(std::string_view& input, std::span<char> output);

 private:
  std::shared_ptr<void> state_;
};

// Without their line ends. A final line end opens no further line.
std::vector<std::string_view> split_lines(std::string_view text);
std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

// The candidate that the fewest edits turn `word` into.
std::string nearest(std::string_view word, const std::vector<std::string>& candidates);

// Control characters become escapes, so that a user's text cannot forge a log line or drive the terminal.
std::string printable(std::string_view text);

std::string format_bytes(int64_t bytes);
std::string format_duration(double seconds);

}  // namespace bert
