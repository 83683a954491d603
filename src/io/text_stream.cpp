#include "io/text_stream.h"

#include <algorithm>
#include <utility>

#include "core/errors.h"
#include "core/text.h"

namespace bert {

TextStream::TextStream(const FilePart& part, size_t piece_bytes, InvalidBytes invalid)
    : part_(part), invalid_(invalid), stream_(part), bytes_(piece_bytes, '\0') {}

std::string TextStream::storage() const {
  const std::string& compression = stream_.compression();
  if (!decoder_ || decoder_->encoding == "UTF-8") return compression;
  return compression + (compression.empty() ? "" : ", ") + decoder_->encoding;
}

int64_t TextStream::take_invalid_bytes() { return decoder_ ? std::exchange(decoder_->invalid.count, 0) : 0; }

bool TextStream::read_more(std::string& text) {
  const std::string_view bytes(bytes_.data(), stream_.read_fully(bytes_.data(), bytes_.size()));
  const bool is_last = bytes.size() < bytes_.size();
  const bool starts_file = !decoder_ && part_.begin == 0;
  const size_t before = text.size();
  if (!decoder_) decoder_.emplace(starts_file ? bytes : "");
  decoder_->decode(bytes, is_last, text);
  if (starts_file) {
    // An editor may have added a line feed at the very end.
    const std::string_view start =
        std::string_view(text).substr(0, text.size() - (is_last && text.ends_with('\n') ? 1 : 0));
    has_bare_returns_ = start.find('\n') == std::string::npos && start.find('\r') < start.size() - 1;
  }
  if (has_bare_returns_ && text.ends_with("\r\n")) text.pop_back();
  if (has_bare_returns_) std::replace(text.data() + before, text.data() + text.size(), '\r', '\n');
  if (invalid_ == InvalidBytes::refused) require_valid(std::string_view(text).substr(before));
  while (starts_file && text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return !is_last;
}

void TextStream::require_valid(std::string_view piece) {
  if (piece.find('\0') != std::string_view::npos) refuse_zero_bytes(part_.path);
  if (decoder_->invalid.count > 0) {
    const std::string before = decoder_->decode_alone({bytes_.data(), decoder_->invalid.end_of_first});
    const int64_t lines = lines_ + std::ranges::count(before, has_bare_returns_ ? '\r' : '\n');
    refuse_encoding(part_.path, lines + 1, decoder_->encoding);
  }
  lines_ += count_line_feeds(piece);
}

std::string read_unpacked_text(const FilePart& part, int64_t max_bytes) {
  TextStream stream(part, 1 << 20, InvalidBytes::refused);
  std::string text;
  while (stream.read_more(text)) {
    if (std::ssize(text) > max_bytes) refuse_size(part.path, max_bytes);
  }
  if (text.ends_with(kWindowsEndMark)) text.pop_back();
  return text;
}

// The inner count is a single byte, so that the compiler can keep a whole vector of such counts.
int64_t count_line_feeds(std::string_view text) {
  int64_t total = 0;
  for (size_t at = 0; at < text.size(); at += 240) {
    uint8_t count = 0;
    for (const char byte : text.substr(at, 240)) count += byte == '\n' ? 1 : 0;
    total += count;
  }
  return total;
}

}  // namespace bert
