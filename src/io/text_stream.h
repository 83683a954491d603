// Reads a text file of any size as UTF-8, a piece at a time.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/encoding.h"
#include "io/byte_stream.h"

namespace bert {

// A corpus is large and scraped, so it may lose a stray byte. Labelled data may not.
enum class InvalidBytes { skipped, refused };

// It unpacks and decodes, and drops the byte-order mark. A file with carriage returns alone gets line feeds for them.
class TextStream {
 public:
  TextStream(const FilePart& part, size_t piece_bytes, InvalidBytes invalid = InvalidBytes::skipped);

  // Appends the next piece. Returns false if that was the last.
  bool read_more(std::string& text);
  // How many have been skipped since the last call. A broken character counts as one.
  int64_t take_invalid_bytes();

  int64_t bytes_read() const { return stream_.bytes_read(); }
  // Such as "gzip, UTF-16LE", or empty for plain UTF-8. This and the next are known once a piece has been read.
  std::string storage() const;
  bool has_bare_returns() const { return has_bare_returns_; }

 private:
  void require_valid(std::string_view piece);

  FilePart part_;
  InvalidBytes invalid_;
  UnpackedStream stream_;
  std::string bytes_;                   // as read, before decoding
  std::optional<TextDecoder> decoder_;  // made when the first bytes are known
  int64_t lines_ = 0;                   // counted only where invalid bytes are refused
  bool has_bare_returns_ = false;       // lines end with CR alone, as on old Macs
};

// A whole text file, which may be compressed. Invalid bytes are refused, and so is over `max_bytes` of text.
std::string read_unpacked_text(const FilePart& part, int64_t max_bytes);

int64_t count_line_feeds(std::string_view text);

}  // namespace bert
