#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <string>

#include "core/files.h"

namespace bert {

// Bytes, read once from front to back. Every failure is bad input that names the file.
class ByteStream {
 public:
  virtual ~ByteStream() = default;
  // Returns 0 only at the end. There must be room for at least four bytes.
  virtual size_t read(char* bytes, size_t room) = 0;
};

// A range of a file's bytes. Only a plain file can be read in several parts, and those end where lines do.
struct FilePart {
  Path path;  // "-" is standard input
  int64_t begin = 0;
  int64_t end = std::numeric_limits<int64_t>::max();
};

// A file or pipe, unpacked if it is gzip or zstd, and turned into UTF-8 if it is UTF-16 or UTF-32.
class TextStream final : public ByteStream {
 public:
  explicit TextStream(const FilePart& part);

  size_t read(char* bytes, size_t room) override { return top_->read(bytes, room); }
  // Such as "gzip, UTF-16LE". Empty for a plain file.
  const std::string& storage() const { return storage_; }
  // Of the file itself.
  int64_t bytes_read() const { return bytes_read_; }

 private:
  int64_t bytes_read_ = 0;
  std::string storage_;
  std::unique_ptr<ByteStream> top_;
};

}  // namespace bert
