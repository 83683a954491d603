// Reading and writing files so that a kill or a full disk never leaves half of one, and their checksums.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/storage_faults.h"

namespace bert {

using Path = std::filesystem::path;

// A 64-bit XXH3 of a stream of bytes.
class Checksum {
 public:
  Checksum();
  void add(const void* data, size_t bytes);
  std::string hex() const;

 private:
  std::shared_ptr<void> state_;
};

uint64_t hash_of(std::string_view bytes);
std::string checksum_of(std::string_view bytes);
std::string checksum_of_file(const Path& path);

// A missing or short file is bad input. A fault of the file system is retried, and then thrown as a StorageFault.
class InputFile {
 public:
  explicit InputFile(const Path& path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  const Path& path() const { return path_; }
  int64_t size() const { return status_.st_size; }
  void read(int64_t offset, void* destination, int64_t bytes) const;
  // All of a file that is shorter.
  std::string first_bytes(int64_t count) const;

 private:
  void reopen() const;

  Path path_;
  int descriptor_ = -1;
  struct stat status_ = {};
};

class OutputFile {
 public:
  enum class Mode {
    replace,  // unbuffered, so that a kill loses nothing that write() accepted
    append,   // the same, and a failed write is retried from where it stopped
    bulk,     // past the page cache where possible: filling that takes a second of a core for each gigabyte
  };

  explicit OutputFile(const Path& path, Mode mode = Mode::replace);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(const void* data, size_t bytes);
  void write(std::string_view text) { write(text.data(), text.size()); }
  void sync();
  // Syncs and closes: network file systems report a full disk only then. Returns the checksum of what was written.
  std::string finish();

 private:
  struct Staging;
  void put(const char* data, size_t bytes);

  Path path_;
  Mode mode_;
  int descriptor_;
  Checksum checksum_;
  std::unique_ptr<Staging> staging_;  // in bulk mode
};

// The whole file, which may be a pipe. One over `max_bytes` is refused.
std::string read_file(const Path& path, int64_t max_bytes);
[[noreturn]] void refuse_size(const Path& path, int64_t max_bytes);
// Written aside, synced and renamed: a reader sees the old content or the new.
void replace_file(const Path& path, std::string_view content);
void replace_file(const Path& path, const std::function<void(OutputFile&)>& write);
// Where replace_file() writes first.
Path partial_path(const Path& path);
void sync_folder(const Path& folder);
// Asks for what has been written to go to the disk now, so that a later sync has less to wait for. It is only a hint.
void start_writeback(const Path& file);

// Nothing if the path leads nowhere. These three retry a fault of the file system, and then throw it.
enum class Links { followed, as_they_are };
std::optional<struct stat> status_of_path(const Path& path, Links links = Links::followed);
bool is_file(const Path& path);
bool is_folder(const Path& path);

}  // namespace bert
