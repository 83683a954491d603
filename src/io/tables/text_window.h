// Shows a parser the text from the start of its current row, and reads on when the parser looks further.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "io/line_reader.h"

namespace bert {

class ByteSet {
 public:
  explicit ByteSet(std::string_view bytes) {
    for (const unsigned char byte : bytes) members_.at(byte) = true;
  }

  bool contains(unsigned char byte) const { return members_[byte]; }

 private:
  std::array<bool, 256> members_{};
};

// Indices count from the window's start. It holds no more than the limit for a row, and seems to end there.
class TextWindow {
 public:
  static constexpr int kEnd = -1;

  TextWindow(const FilePart& file, InvalidBytes invalid) : stream_(file, kChunkBytes, invalid) {}

  int at(size_t index) { return index < view().size() || reach(index) ? view()[index] & 0xFF : kEnd; }
  // These three give the index of the end if they find nothing.
  size_t find(char byte, size_t from);
  size_t find_any(const ByteSet& bytes, size_t from) { return find_where(bytes, true, from); }
  size_t skip(const ByteSet& bytes, size_t from) { return find_where(bytes, false, from); }

  // It lasts until the window reads on.
  std::string_view view() const { return std::string_view(text_).substr(start_); }
  // Moves the start on.
  void drop(size_t count);
  // That of the start, counted from 1.
  int64_t line() const { return line_; }
  // Whether the parser has looked past the limit since the start last moved.
  bool has_overflowed() const { return has_overflowed_; }

  TextStream& stream() { return stream_; }
  const TextStream& stream() const { return stream_; }

 private:
  bool reach(size_t index);
  size_t find_where(const ByteSet& bytes, bool is_member, size_t from);

  TextStream stream_;
  std::string text_;
  size_t start_ = 0;
  int64_t line_ = 1;
  bool has_more_ = true;
  bool has_overflowed_ = false;
};

}  // namespace bert
