// Reads a text file of any size as chunks of whole lines in UTF-8.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "io/text_stream.h"

namespace bert {

constexpr size_t kMaxLineBytes = 16 << 20;
constexpr size_t kChunkBytes = 256 << 10;  // with its ids, it stays in the second-level cache

[[noreturn]] void refuse_long_line(const std::string& place);

// Whole lines, each ended by a line feed.
struct TextChunk {
  std::string text;
  int64_t lines_before = 0;   // in its part
  int64_t invalid_bytes = 0;  // that decoding left out. A broken character counts as one
  bool ends_file = false;
  bool has_added_line_feed = false;  // the file had none after its last line
  std::string spare;                 // memory for rewriting the text
};

// Reads a part in chunks of about the same size, in bounded memory.
class LineReader {
 public:
  explicit LineReader(const FilePart& part, size_t chunk_bytes = kChunkBytes);

  // Returns false after the last chunk. It reuses the chunk's memory.
  bool next(TextChunk& chunk);

  int64_t bytes_read() const { return stream_.bytes_read(); }
  // Such as "gzip, UTF-16LE", or empty for plain UTF-8. It is known once a chunk has been read.
  std::string storage() const { return stream_.storage(); }

  // Cuts a file at line ends into parts of about this size. Only plain UTF-8 can be cut: any other file is one part.
  static std::vector<FilePart> divide(const Path& path, int64_t part_bytes);
  // Such as "a.txt line 7", for the line that has this many before it in the part. It may read the file again.
  static std::string place_of(const FilePart& part, int64_t lines_before);

 private:
  FilePart part_;
  TextStream stream_;
  std::string rest_;  // the start of the next line
  int64_t lines_ = 0;
  bool is_done_ = false;
};

}  // namespace bert
