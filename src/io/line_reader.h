#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "io/byte_stream.h"

namespace bert {

constexpr size_t kMaxLineBytes = 16 << 20;
constexpr size_t kChunkBytes = 256 << 10;  // with its ids, it stays in the second-level cache

// Whole lines, each ended by a line feed.
struct TextChunk {
  std::string text;
  int64_t lines_before = 0;  // in its part
  bool ends_file = false;
  std::string spare;  // memory for rewriting the text
};

// Reads a part in chunks of about the same size, in bounded memory.
class LineReader {
 public:
  explicit LineReader(const FilePart& part, size_t chunk_bytes = kChunkBytes);

  // Returns false after the last chunk. It reuses the chunk's memory.
  bool next(TextChunk& chunk);

  const TextStream& stream() const { return stream_; }
  // A file in parts of about this size, or whole if it is not plain UTF-8.
  static std::vector<FilePart> divide(const Path& path, int64_t part_bytes);
  // Such as "a.txt line 7", for the line that has this many before it in the part. It may read the file again.
  static std::string place_of(const FilePart& part, int64_t lines_before);

 private:
  bool read_more(std::string& text);

  FilePart part_;
  size_t chunk_bytes_;
  TextStream stream_;
  std::string rest_;  // the start of the next line
  int64_t lines_ = 0;
  bool is_done_ = false;
  bool has_bare_returns_ = false;  // as old Macs wrote
};

}  // namespace bert
