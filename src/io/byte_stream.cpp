#include "io/byte_stream.h"

#include <bzlib.h>
#include <fcntl.h>
#include <lzma.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "core/errors.h"
#include "core/progress.h"

namespace bert {
namespace {

using namespace std::string_view_literals;

class FileStream final : public ByteStream {
 public:
  FileStream(const FilePart& part, int64_t& bytes_read) : part_(part), bytes_read_(bytes_read) {
    const bool is_standard_input = part.stored_path() == "-";
    with_retries([&] {
      descriptor_ = is_standard_input ? ::dup(STDIN_FILENO) : ::open(part.stored_path().c_str(), O_RDONLY | O_CLOEXEC);
      if (descriptor_ < 0) cannot_read(part_.path, errno);
    });
    is_pipe_ = is_standard_input || (::lseek(descriptor_, 0, SEEK_CUR) < 0 && errno == ESPIPE);
  }
  FileStream(const FileStream&) = delete;
  FileStream& operator=(const FileStream&) = delete;
  ~FileStream() override { ::close(descriptor_); }

  size_t read(char* bytes, size_t room) override {
    const int64_t offset = part_.begin + bytes_read_;
    room = std::min<size_t>(room, part_.end - offset);
    ssize_t got = 0;
    with_retries([&] {
      while ((got = is_pipe_ ? ::read(descriptor_, bytes, room) : ::pread(descriptor_, bytes, room, offset)) < 0) {
        if (errno != EINTR) cannot_read(part_.path, errno);
      }
    });
    bytes_read_ += got;
    return got;
  }

 private:
  FilePart part_;
  int descriptor_ = -1;
  bool is_pipe_ = false;
  int64_t& bytes_read_;
};

// A stream whose next bytes can be looked at before they are taken.
class Lookahead final : public ByteStream {
 public:
  explicit Lookahead(std::unique_ptr<ByteStream> source) : source_(std::move(source)) {}

  // At least `count` bytes, or all that are left.
  std::string_view peek(size_t count) {
    while (held_.size() < count && !has_ended_) {
      const size_t kept = held_.size();
      std::ranges::copy(held_, buffer_.begin());
      const size_t got = source_->read(&buffer_[kept], buffer_.size() - kept);
      held_ = {buffer_.data(), kept + got};
      has_ended_ = got == 0;
    }
    return held_;
  }
  void skip(size_t count) { held_.remove_prefix(count); }

  size_t read(char* bytes, size_t room) override {
    if (held_.empty()) return has_ended_ ? 0 : source_->read(bytes, room);
    const size_t count = held_.copy(bytes, room);
    skip(count);
    return count;
  }

 private:
  std::unique_ptr<ByteStream> source_;
  std::string buffer_ = std::string(64 << 10, '\0');
  std::string_view held_;
  bool has_ended_ = false;
};

// What the formats share: the loop that feeds the library, and notices a file that is cut short.
class Decompressor : public ByteStream {
 public:
  Decompressor(std::unique_ptr<Lookahead> source, Path path, const char* name)
      : source_(std::move(source)), path_(std::move(path)), name_(name) {}
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;

  size_t read(char* bytes, size_t room) final {
    for (;;) {
      const std::string_view input = source_->peek(4);
      if (input.empty() && is_whole_) return 0;
      const Step done = step(input, bytes, room);
      source_->skip(done.taken);
      is_whole_ = done.is_whole;
      if (done.given > 0) return done.given;
      if (done.taken == 0 && !is_whole_) refuse("it ends too early");
    }
  }

 protected:
  struct Step {
    size_t taken;
    size_t given;
    bool is_whole;  // the input may end here
  };
  virtual Step step(std::string_view input, char* output, size_t room) = 0;

  [[noreturn]] void refuse(const char* reason) const {
    reject("{} is a damaged {} file: {}. Copy or make it again", path_.string(), name_, reason);
  }

 private:
  std::unique_ptr<Lookahead> source_;
  Path path_;
  const char* name_;
  bool is_whole_ = false;
};

class Gunzip final : public Decompressor {
 public:
  Gunzip(std::unique_ptr<Lookahead> source, const Path& path) : Decompressor(std::move(source), path, "gzip") {
    if (inflateInit2(&state_, MAX_WBITS + 16) != Z_OK) fail("zlib has no memory");
  }
  ~Gunzip() override { inflateEnd(&state_); }

 private:
  Step step(std::string_view input, char* output, size_t room) override {
    // Tape and some archivers pad with zeros, which gzip itself lets pass.
    if (state_.total_in == 0 && input.starts_with('\0')) return {1, 0, true};
    state_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(input.data()));
    state_.avail_in = input.size();
    state_.next_out = reinterpret_cast<Bytef*>(output);
    state_.avail_out = room;
    const int status = inflate(&state_, Z_NO_FLUSH);
    if (status == Z_MEM_ERROR) fail("zlib has no memory");
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      refuse(state_.msg != nullptr ? state_.msg : zError(status));
    }
    if (status == Z_STREAM_END) inflateReset(&state_);  // another member may follow
    return {input.size() - state_.avail_in, room - state_.avail_out, status == Z_STREAM_END};
  }

  z_stream state_{};
};

class Unzstd final : public Decompressor {
 public:
  Unzstd(std::unique_ptr<Lookahead> source, const Path& path) : Decompressor(std::move(source), path, "zstd") {
    ZSTD_DCtx_setParameter(state_, ZSTD_d_windowLogMax, 31);  // public dumps are often made with --long=31
  }
  ~Unzstd() override { ZSTD_freeDCtx(state_); }

 private:
  Step step(std::string_view input, char* output, size_t room) override {
    ZSTD_inBuffer in{input.data(), input.size(), 0};
    ZSTD_outBuffer out{output, room, 0};
    const size_t status = ZSTD_decompressStream(state_, &out, &in);
    if (ZSTD_getErrorCode(status) == ZSTD_error_memory_allocation) fail("zstd has no memory. Use fewer --threads");
    if (ZSTD_isError(status) != 0) refuse(ZSTD_getErrorName(status));
    return {in.pos, out.pos, status == 0};
  }

  ZSTD_DCtx* state_ = ZSTD_createDCtx();
};

class Unxz final : public Decompressor {
 public:
  Unxz(std::unique_ptr<Lookahead> source, const Path& path) : Decompressor(std::move(source), path, "xz") {}
  ~Unxz() override { lzma_end(&state_); }

 private:
  Step step(std::string_view input, char* output, size_t room) override {
    if (!is_open_ && input.starts_with('\0')) return {1, 0, true};  // the format lets zeros follow a stream
    if (!std::exchange(is_open_, true) && lzma_stream_decoder(&state_, UINT64_MAX, 0) != LZMA_OK) {
      fail("xz has no memory");
    }
    state_.next_in = reinterpret_cast<const uint8_t*>(input.data());
    state_.avail_in = input.size();
    state_.next_out = reinterpret_cast<uint8_t*>(output);
    state_.avail_out = room;
    const lzma_ret status = lzma_code(&state_, LZMA_RUN);
    if (status == LZMA_MEM_ERROR) fail("xz has no memory. Use fewer --threads");
    if (status != LZMA_OK && status != LZMA_STREAM_END && status != LZMA_BUF_ERROR) refuse("its data is corrupt");
    is_open_ = status != LZMA_STREAM_END;  // another stream may follow
    return {input.size() - state_.avail_in, room - state_.avail_out, !is_open_};
  }

  lzma_stream state_{};
  bool is_open_ = false;
};

class Bunzip2 final : public Decompressor {
 public:
  Bunzip2(std::unique_ptr<Lookahead> source, const Path& path) : Decompressor(std::move(source), path, "bzip2") {}
  ~Bunzip2() override { BZ2_bzDecompressEnd(&state_); }

 private:
  Step step(std::string_view input, char* output, size_t room) override {
    if (state_.state == nullptr && BZ2_bzDecompressInit(&state_, 0, 0) != BZ_OK) fail("bzip2 has no memory");
    state_.next_in = const_cast<char*>(input.data());
    state_.avail_in = input.size();
    state_.next_out = output;
    state_.avail_out = room;
    const int status = BZ2_bzDecompress(&state_);
    if (status == BZ_MEM_ERROR) fail("bzip2 has no memory");
    if (status != BZ_OK && status != BZ_STREAM_END) refuse("its data is corrupt");
    if (status == BZ_STREAM_END) BZ2_bzDecompressEnd(&state_);  // Wikipedia's dumps and pbzip2 have many streams
    return {input.size() - state_.avail_in, room - state_.avail_out, status == BZ_STREAM_END};
  }

  bz_stream state_{};
};

bool has_magic(std::string_view start, size_t at, std::string_view magic) {
  return start.substr(std::min(at, start.size())).starts_with(magic);
}

// These would otherwise be refused as invalid text, which would not tell the user what to do.
void refuse_other_formats(std::string_view start, const Path& path) {
  constexpr std::pair<std::string_view, const char*> kFormats[] = {
      {"PK\3\4", "a zip archive or an Office document. Unpack it, or save it as plain text"},
      {"%PDF-", "a PDF. Extract its text first, as with pdftotext"},
      {"\x89HDF", "an HDF5 file. Shards go to bert_pretrain as they are"}};
  const auto refuse = [&](const char* what) { reject("{} is {}", path.string(), what); };
  for (const auto& [magic, what] : kFormats) {
    if (start.starts_with(magic)) refuse(what);
  }
  if (has_magic(start, 257, "ustar\0"sv) || has_magic(start, 257, "ustar  \0"sv)) {
    refuse("a tar archive. Unpack it, and give the folder");
  }
}

}  // namespace

ScratchCopy::ScratchCopy(ByteStream& stream, const Path& name, int64_t max_bytes) {
  std::string pattern = std::filesystem::temp_directory_path() / "bert_pretrain-XXXXXX";
  descriptor_ = ::mkostemp(pattern.data(), O_CLOEXEC);
  if (descriptor_ < 0) cannot_write(pattern, errno);
  try {
    OutputFile file(pattern);
    ::unlink(pattern.c_str());
    std::string bytes(1 << 20, '\0');
    for (int64_t total = 0, got = 0; (got = narrow<int64_t>(stream.read(bytes.data(), bytes.size()))) > 0;) {
      total += got;
      if (total > max_bytes) refuse_size(name, max_bytes);
      file.write(bytes.data(), got);
      progress::tick();
    }
  } catch (...) {
    ::close(descriptor_);
    throw;
  }
}

ScratchCopy::~ScratchCopy() { ::close(descriptor_); }

Path ScratchCopy::path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

FilePart whole_file(const Path& path, int64_t max_bytes) {
  if (is_file(path)) {
    if (InputFile(path).size() > max_bytes) refuse_size(path, max_bytes);
    return {path};
  }
  UnpackedStream pipe({path});
  return {.path = path, .copy = std::make_shared<ScratchCopy>(pipe, path, max_bytes)};
}

UnpackedStream::UnpackedStream(const FilePart& part) : top_(std::make_unique<FileStream>(part, bytes_read_)) {
  if (part.begin > 0) return;  // only a plain file has a second part
  const Path& path = part.path;
  auto stream = std::make_unique<Lookahead>(std::move(top_));
  const std::string_view magic = stream->peek(10);
  if (magic.starts_with("\x1F\x8B")) {
    compression_ = "gzip";
    stream = std::make_unique<Lookahead>(std::make_unique<Gunzip>(std::move(stream), path));
  } else if (magic.starts_with("\x28\xB5\x2F\xFD") || magic.starts_with("P*M\x18")) {  // pzstd starts with the second
    compression_ = "zstd";
    stream = std::make_unique<Lookahead>(std::make_unique<Unzstd>(std::move(stream), path));
  } else if (magic.starts_with("\3757zXZ")) {
    compression_ = "xz";
    stream = std::make_unique<Lookahead>(std::make_unique<Unxz>(std::move(stream), path));
  } else if (magic.starts_with("BZh") && (has_magic(magic, 4, "1AY&SY") || has_magic(magic, 4, "\x17rE8P\x90"))) {
    compression_ = "bzip2";  // the second mark is that of an empty file
    stream = std::make_unique<Lookahead>(std::make_unique<Bunzip2>(std::move(stream), path));
  }
  refuse_other_formats(stream->peek(4), path);
  top_ = std::move(stream);
}

size_t UnpackedStream::read_fully(char* bytes, size_t count) {
  size_t size = 0;
  for (size_t got = 1; size < count && got > 0; size += got) got = read(bytes + size, count - size);
  return size;
}

}  // namespace bert
