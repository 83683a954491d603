// Reads the bytes of a file or a pipe, and unpacks gzip and zstd on the way.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <string>

#include "core/files.h"

namespace bert {

// Bytes, read once from front to back. Wrong bytes are bad input. A fault of the system is retried, and then fails.
class ByteStream {
 public:
  virtual ~ByteStream() = default;
  // Returns 0 only at the end.
  virtual size_t read(char* bytes, size_t room) = 0;
};

// A range of a file's bytes. Only a plain file can be read in several parts, and those end where lines do.
struct FilePart {
  Path path;  // "-" is standard input
  int64_t begin = 0;
  int64_t end = std::numeric_limits<int64_t>::max();
};

// A file or pipe, unpacked if it is gzip or zstd, which its first bytes tell.
class UnpackedStream final : public ByteStream {
 public:
  explicit UnpackedStream(const FilePart& part);

  size_t read(char* bytes, size_t room) override { return top_->read(bytes, room); }
  // "gzip", "zstd", or empty for a plain file.
  const std::string& compression() const { return compression_; }
  // Counted in the file itself, before unpacking, so that it can be set against the file's size.
  int64_t bytes_read() const { return bytes_read_; }

 private:
  int64_t bytes_read_ = 0;
  std::string compression_;
  std::unique_ptr<ByteStream> top_;
};

}  // namespace bert
