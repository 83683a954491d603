#include "core/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <utility>
#include <vector>

#include "core/errors.h"
#include "core/progress.h"

namespace bert {
namespace {

// Returns the descriptor.
int open_to_read(const Path& path, struct stat& status) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) cannot_read(path, errno);
  if (::fstat(descriptor, &status) == 0) return descriptor;
  const int reason = errno;
  ::close(descriptor);
  cannot_read(path, reason);
}

std::string read_to_end(const Path& path, int64_t max_bytes) {
  struct stat status = {};
  int descriptor = open_to_read(path, status);
  const std::unique_ptr<int, void (*)(const int*)> closer(&descriptor, [](const int* open) { ::close(*open); });
  std::string content;
  if (status.st_size <= max_bytes) content.reserve(status.st_size);
  std::array<char, 1 << 16> buffer{};
  while (status.st_size <= max_bytes) {
    const ssize_t got = ::read(descriptor, buffer.data(), buffer.size());
    if (got == 0) return content;
    if (got < 0 && errno != EINTR) cannot_read(path, errno);
    if (std::ssize(content) + got > max_bytes) break;  // a pipe has no size to go by
    if (got > 0) content.append(buffer.data(), got);
  }
  refuse_size(path, max_bytes);
}

}  // namespace

void refuse_size(const Path& path, int64_t max_bytes) {
  reject("{} is over {} MiB, the limit for this kind of file. Check that it is the right one", path.string(),
         max_bytes >> 20);
}

Checksum::Checksum()
    : state_(XXH3_createState(), [](void* state) { XXH3_freeState(static_cast<XXH3_state_t*>(state)); }) {
  XXH3_64bits_reset(static_cast<XXH3_state_t*>(state_.get()));
}

void Checksum::add(const void* data, size_t bytes) {
  XXH3_64bits_update(static_cast<XXH3_state_t*>(state_.get()), data, bytes);
}

std::string Checksum::hex() const {
  return fmt::format("{:016x}", XXH3_64bits_digest(static_cast<const XXH3_state_t*>(state_.get())));
}

uint64_t hash_of(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

std::string checksum_of(std::string_view bytes) { return fmt::format("{:016x}", hash_of(bytes)); }

std::string checksum_of_file(const Path& path) {
  const InputFile file(path);
  Checksum checksum;
  std::vector<char> buffer(1 << 20);
  for (int64_t offset = 0; offset < file.size(); offset += std::ssize(buffer)) {
    const int64_t bytes = std::min<int64_t>(std::ssize(buffer), file.size() - offset);
    file.read(offset, buffer.data(), bytes);
    checksum.add(buffer.data(), bytes);
  }
  return checksum.hex();
}

InputFile::InputFile(const Path& path) : path_(path) {
  with_retries([&] { descriptor_ = open_to_read(path, status_); });
  if (S_ISREG(status_.st_mode)) return;
  ::close(descriptor_);
  reject("cannot read {}: it is not a regular file. Check the path", path.string());
}

InputFile::~InputFile() { ::close(descriptor_); }

// NFS and Lustre go on failing a descriptor that was open during a fault.
void InputFile::reopen() const {
  struct stat now = {};
  const int fresh = open_to_read(path_, now);
  const bool is_same = now.st_size == status_.st_size && now.st_mtime == status_.st_mtime;
  if (is_same) ::dup3(fresh, descriptor_, O_CLOEXEC);
  ::close(fresh);
  if (!is_same) fail("{} changed while it was read. Run the same command again", path_.string());
}

void InputFile::read(int64_t offset, void* destination, int64_t bytes) const {
  bool is_retry = false;
  with_retries([&] {
    if (std::exchange(is_retry, true)) reopen();
    for (int64_t done = 0; done < bytes;) {
      const ssize_t got = ::pread(descriptor_, static_cast<char*>(destination) + done, bytes - done, offset + done);
      if (got < 0 && errno == EINTR) continue;
      if (got < 0) cannot_read(path_, errno);
      if (got == 0) reject("{} is truncated: it ends at byte {}. Copy it again", path_.string(), offset + done);
      done += got;
    }
  });
  progress::tick();
}

std::string InputFile::first_bytes(int64_t count) const {
  std::string bytes(std::min(size(), count), '\0');
  read(0, bytes.data(), std::ssize(bytes));
  return bytes;
}

struct OutputFile::Staging {
  alignas(4096) std::array<char, 4 << 20> bytes;
  size_t used = 0;
};

OutputFile::OutputFile(const Path& path, Mode mode)
    : path_(path),
      mode_(mode),
      descriptor_(
          ::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | (mode == Mode::append ? O_APPEND : O_TRUNC), 0666)) {
  if (descriptor_ < 0) cannot_write(path, errno);
  if (mode != Mode::bulk) return;
  staging_ = std::make_unique_for_overwrite<Staging>();
  ::fcntl(descriptor_, F_SETFL, O_DIRECT);  // a file system without it refuses, and that is fine
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

void OutputFile::write(const void* data, size_t bytes) {
  checksum_.add(data, bytes);
  std::string_view rest(static_cast<const char*>(data), bytes);
  if (!staging_) return put(rest.data(), rest.size());
  while (!rest.empty()) {
    const size_t copied = rest.copy(&staging_->bytes[staging_->used], staging_->bytes.size() - staging_->used);
    rest.remove_prefix(copied);
    staging_->used += copied;
    if (staging_->used == staging_->bytes.size()) put(staging_->bytes.data(), std::exchange(staging_->used, 0));
  }
}

void OutputFile::put(const char* data, size_t bytes) {
  size_t done = 0;
  const auto put_the_rest = [&] {
    while (done < bytes) {
      const ssize_t written = ::write(descriptor_, data + done, bytes - done);
      if (written >= 0) {
        done += written;
      } else if (errno == EINVAL && (::fcntl(descriptor_, F_GETFL) & O_DIRECT) != 0) {
        ::fcntl(descriptor_, F_SETFL, 0);  // direct writes must be whole blocks, and a file's end is not
      } else if (errno != EINTR) {
        cannot_write(path_, errno);
      }
    }
  };
  mode_ == Mode::append ? with_retries(put_the_rest) : put_the_rest();
}

void OutputFile::sync() {
  if (::fsync(descriptor_) != 0) cannot_write(path_, errno);
}

std::string OutputFile::finish() {
  if (staging_) put(staging_->bytes.data(), staging_->used);
  sync();
  if (::close(std::exchange(descriptor_, -1)) != 0) cannot_write(path_, errno);
  return checksum_.hex();
}

std::string read_file(const Path& path, int64_t max_bytes) {
  if (!is_file(path)) return read_to_end(path, max_bytes);  // a pipe cannot be read twice
  std::string content;
  with_retries([&] { content = read_to_end(path, max_bytes); });
  return content;
}

Path partial_path(const Path& path) { return path.parent_path() / ("." + path.filename().string() + ".partial"); }

void replace_file(const Path& path, std::string_view content) {
  replace_file(path, [&](OutputFile& file) { file.write(content); });
}

void replace_file(const Path& path, const std::function<void(OutputFile&)>& write) {
  const Path aside = partial_path(path);
  with_retries([&] {
    OutputFile file(aside);
    write(file);
    file.finish();
    if (std::rename(aside.c_str(), path.c_str()) != 0) cannot_write(path, errno);
  });
}

void start_writeback(const Path& file) {
  const int descriptor = ::open(file.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  ::sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
  ::close(descriptor);
}

void sync_folder(const Path& folder) {
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) cannot_write(folder, errno);
  const int reason = ::fsync(descriptor) == 0 ? 0 : errno;
  ::close(descriptor);
  // Some network file systems cannot sync a folder, and say so with EINVAL.
  if (reason != 0 && reason != EINVAL) cannot_write(folder, reason);
}

std::optional<struct stat> status_of_path(const Path& path, Links links) {
  struct stat status = {};
  bool exists = false;
  with_retries([&] {
    exists = (links == Links::followed ? ::stat : ::lstat)(path.c_str(), &status) == 0;
    if (!exists && is_storage_errno(errno)) cannot_read(path, errno);
  });
  return exists ? std::optional(status) : std::nullopt;
}

bool is_file(const Path& path) {
  const auto status = status_of_path(path);
  return status && S_ISREG(status->st_mode);
}

bool is_folder(const Path& path) {
  const auto status = status_of_path(path);
  return status && S_ISDIR(status->st_mode);
}

}  // namespace bert
