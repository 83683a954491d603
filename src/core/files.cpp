#include "core/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>
#include <thread>
#include <vector>

#include "core/errors.h"
#include "core/log.h"
#include "core/progress.h"

namespace bert {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

[[noreturn]] void cannot_read(const Path& path, const std::string& reason) {
  reject("cannot read {}: {}. Check the path and its permissions; relative paths start at the working directory",
         path.string(), reason);
}

[[noreturn]] void cannot_write(const Path& path) {
  fail("cannot write {}: {}. Check the folder's permissions, free space and quota", path.string(), last_error());
}

}  // namespace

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

InputFile::InputFile(const Path& path) : path_(path), descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) cannot_read(path, last_error());
  struct stat status = {};
  if (::fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    ::close(descriptor_);
    cannot_read(path, "it is not a regular file");
  }
  size_ = status.st_size;
}

InputFile::~InputFile() { ::close(descriptor_); }

void InputFile::read(int64_t offset, void* destination, int64_t bytes) const {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t got = ::pread(descriptor_, static_cast<char*>(destination) + done, bytes - done, offset + done);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) cannot_read(path_, last_error());
    if (got == 0) reject("{} is truncated: it ends at byte {}. Copy it again", path_.string(), offset + done);
    done += got;
  }
  progress::tick();
}

void with_retries(const std::function<void()>& write) {
  for (const int seconds : {1, 2, 4}) {
    try {
      return write();
    } catch (const std::exception& error) {
      if (status_of(error) != ExitStatus::failure) throw;
      log::warn("{}. Trying again in {} s", error.what(), seconds);
    }
    for (int tenth = 0; tenth < 10 * seconds; ++tenth, progress::tick()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
  }
  write();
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
  if (descriptor_ < 0) cannot_write(path);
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
        cannot_write(path_);
      }
    }
  };
  mode_ == Mode::append ? with_retries(put_the_rest) : put_the_rest();
}

void OutputFile::sync() {
  if (::fsync(descriptor_) != 0) cannot_write(path_);
}

std::string OutputFile::finish() {
  if (staging_) put(staging_->bytes.data(), staging_->used);
  sync();
  if (::close(std::exchange(descriptor_, -1)) != 0) cannot_write(path_);
  return checksum_.hex();
}

std::string read_file(const Path& path, int64_t max_bytes) {
  const auto close = [](FILE* open_file) { std::fclose(open_file); };
  const std::unique_ptr<FILE, decltype(close)> file(std::fopen(path.c_str(), "rbe"), close);
  if (!file) cannot_read(path, last_error());
  std::string content;
  std::array<char, 1 << 16> buffer{};
  while (const size_t got = std::fread(buffer.data(), 1, buffer.size(), file.get())) {
    content.append(buffer.data(), got);
    if (std::ssize(content) > max_bytes) {
      reject("{} is over {} MiB, the limit for this kind of file. Check that it is the right one", path.string(),
             max_bytes >> 20);
    }
  }
  if (std::ferror(file.get()) != 0) cannot_read(path, last_error());
  return content;
}

void replace_file(const Path& path, std::string_view content) {
  const Path aside = path.parent_path() / ("." + path.filename().string() + ".partial");
  with_retries([&] {
    OutputFile file(aside);
    file.write(content);
    file.finish();
    if (std::rename(aside.c_str(), path.c_str()) != 0) cannot_write(path);
  });
}

void sync_folder(const Path& folder) {
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) cannot_write(folder);
  const int reason = ::fsync(descriptor) == 0 ? 0 : errno;
  ::close(descriptor);
  errno = reason;
  // Some network file systems cannot sync a folder, and say so with EINVAL.
  if (reason != 0 && reason != EINVAL) cannot_write(folder);
}

bool is_file(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

bool is_folder(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

}  // namespace bert
