// Reads the bytes of a file or a pipe, and unpacks gzip, zstd, xz and bzip2 on the way.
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

// A stream's bytes in a temporary file that has no name, for a reader that must go back or start from the end.
class ScratchCopy {
 public:
  // A stream of over `max_bytes` is refused. `name` is for that message.
  ScratchCopy(ByteStream& stream, const Path& name, int64_t max_bytes = std::numeric_limits<int64_t>::max());
  ScratchCopy(const ScratchCopy&) = delete;
  ScratchCopy& operator=(const ScratchCopy&) = delete;
  ~ScratchCopy();

  // It leads to the copy while this object lives.
  Path path() const;

 private:
  int descriptor_ = -1;
};

// A range of a file's bytes. Only a plain file can be read in several parts, and those end where lines do.
struct FilePart {
  Path stored_path() const { return copy ? copy->path() : path; }

  Path path;  // "-" is standard input
  int64_t begin = 0;
  int64_t end = std::numeric_limits<int64_t>::max();
  std::shared_ptr<const ScratchCopy> copy;  // if there is one, it is read in place of the path
};

// All of a file, to be read as often as needed. A pipe is copied for that. Either is refused if it is over `max_bytes`.
FilePart whole_file(const Path& path, int64_t max_bytes);

// A file or pipe, unpacked if it is compressed, which its first bytes tell.
class UnpackedStream final : public ByteStream {
 public:
  explicit UnpackedStream(const FilePart& part);

  size_t read(char* bytes, size_t room) override { return top_->read(bytes, room); }
  // Returns fewer than `count` only at the end.
  size_t read_fully(char* bytes, size_t count);
  // Such as "gzip", or empty for a plain file.
  const std::string& compression() const { return compression_; }
  // Counted in the file itself, before unpacking, so that it can be set against the file's size.
  int64_t bytes_read() const { return bytes_read_; }

 private:
  int64_t bytes_read_ = 0;
  std::string compression_;
  std::unique_ptr<ByteStream> top_;
};

}  // namespace bert
