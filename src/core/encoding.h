// From the encodings and line ends that people save to plain UTF-8.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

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

}  // namespace bert
