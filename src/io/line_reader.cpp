#include "io/line_reader.h"

#include <algorithm>

#include "core/errors.h"

namespace bert {
namespace {

constexpr size_t kNone = std::string::npos;

}  // namespace

void refuse_long_line(const std::string& place) {
  reject("{} is over {} MiB, the limit for a line. Put line ends between its sentences or documents", place,
         kMaxLineBytes >> 20);
}

LineReader::LineReader(const FilePart& part, size_t chunk_bytes) : part_(part), stream_(part, chunk_bytes) {}

std::vector<FilePart> LineReader::divide(const Path& path, int64_t part_bytes) {
  std::vector<FilePart> parts = {{path}};
  const InputFile file(path);
  if (file.size() <= part_bytes) return parts;
  LineReader start(parts[0]);
  if (TextChunk chunk; !start.next(chunk) || !start.storage().empty() || start.stream_.has_bare_returns()) return parts;
  std::string window;
  for (int64_t at = part_bytes; at < file.size();) {
    window.resize(std::min<int64_t>(16 << 10, file.size() - at));
    file.read(at, window.data(), std::ssize(window));
    const size_t line_end = window.find('\n');
    at += line_end == kNone ? std::ssize(window) : static_cast<int64_t>(line_end) + 1;
    // A line over the limit is refused when it is read, so there is no need to find its end.
    if (line_end == kNone && at - parts.back().begin > part_bytes + int64_t{kMaxLineBytes}) break;
    if (line_end == kNone) continue;
    parts.back().end = at;
    parts.push_back({path, at});
    at += part_bytes;
  }
  return parts;
}

std::string LineReader::place_of(const FilePart& part, int64_t lines_before) {
  TextChunk chunk;
  if (part.begin > 0) {
    for (LineReader earlier({part.path, 0, part.begin}); earlier.next(chunk);) {
      lines_before += count_line_feeds(chunk.text);
    }
  }
  return fmt::format("{} line {}", part.path.string(), lines_before + 1);
}

bool LineReader::next(TextChunk& chunk) {
  if (is_done_) return false;
  std::string& text = chunk.text;
  text.assign(rest_);
  bool has_more = true;
  size_t searched = 0;
  while (has_more && text.find('\n', searched) == kNone && text.size() <= kMaxLineBytes) {
    searched = text.size();
    has_more = stream_.read_more(text);
  }
  if (std::min(text.find('\n'), text.size()) > kMaxLineBytes) refuse_long_line(place_of(part_, lines_));
  chunk.has_added_line_feed = !has_more && !text.empty() && !text.ends_with('\n');
  if (chunk.has_added_line_feed) text += '\n';
  const size_t size = text.rfind('\n') + 1;
  is_done_ = !has_more;
  chunk.ends_file = is_done_ && part_.end == FilePart().end;
  rest_.assign(text, size);
  text.resize(size);
  chunk.lines_before = lines_;
  chunk.invalid_bytes = stream_.take_invalid_bytes();
  lines_ += count_line_feeds(text);
  return true;
}

}  // namespace bert
