#include "core/encoding.h"

#include <iconv.h>
#include <utf8proc.h>

#include "core/errors.h"

namespace bert {
namespace {

std::string to_utf8(std::string_view bytes, const char* encoding, const Path& path) {
  std::string text(bytes.size() * 2, '\0');
  text.resize(Transcoder(encoding, path).convert(bytes, text));
  if (!bytes.empty()) reject("{} starts as {} text but is damaged. Save it as UTF-8", path.string(), encoding);
  return text;
}

}  // namespace

const char* wide_encoding(std::string_view bytes) {
  using namespace std::string_view_literals;
  if (bytes.starts_with("\xFF\xFE\0\0"sv)) return "UTF-32LE";
  if (bytes.starts_with("\0\0\xFE\xFF"sv)) return "UTF-32BE";
  if (bytes.starts_with("\xFF\xFE")) return "UTF-16LE";
  if (bytes.starts_with("\xFE\xFF")) return "UTF-16BE";
  if (bytes.size() < 4) return nullptr;
  if (bytes[0] != 0 && bytes[1] == 0 && bytes[2] != 0 && bytes[3] == 0) return "UTF-16LE";
  if (bytes[0] == 0 && bytes[1] != 0 && bytes[2] == 0 && bytes[3] != 0) return "UTF-16BE";
  return nullptr;
}

Transcoder::Transcoder(const char* encoding, const Path& path) {
  iconv_t state = iconv_open("UTF-8", encoding);
  if (state == reinterpret_cast<iconv_t>(-1)) reject("{} is {} text. Save it as UTF-8", path.string(), encoding);
  state_.reset(state, iconv_close);
}

size_t Transcoder::convert(std::string_view& input, std::span<char> output) {
  char* in = const_cast<char*>(input.data());
  char* out = output.data();
  size_t in_left = input.size();
  size_t out_left = output.size();
  iconv(static_cast<iconv_t>(state_.get()), &in, &in_left, &out, &out_left);
  input = {in, in_left};
  return output.size() - out_left;
}

std::string read_text(const Path& path, int64_t max_bytes) {
  std::string raw = read_file(path, max_bytes);
  if (const char* encoding = wide_encoding(raw)) raw = to_utf8(raw, encoding, path);
  if (raw.find('\0') != std::string::npos) {
    reject("{} is not a text file: it holds zero bytes. Check the path, or unpack it", path.string());
  }
  std::string_view rest = raw;
  while (rest.starts_with("\xEF\xBB\xBF")) rest.remove_prefix(3);
  if (rest.ends_with('\x1A')) rest.remove_suffix(1);  // the end mark that `copy` leaves on Windows
  // One at the very end does not count: an editor may have added it to a file of bare returns.
  const bool has_line_feeds = rest.substr(0, rest.size() - 1).find('\n') != std::string_view::npos;
  if (!has_line_feeds && rest.ends_with("\r\n")) rest.remove_suffix(1);
  std::string text;
  text.reserve(rest.size());
  for (const char byte : rest) {
    if (byte == '\n') {
      while (text.ends_with('\r')) text.pop_back();
    }
    text += byte == '\r' && !has_line_feeds ? '\n' : byte;
  }
  if (text.ends_with('\r')) text.back() = '\n';
  return text;
}

bool is_utf8(std::string_view bytes) {
  while (!bytes.empty()) {
    utf8proc_int32_t code_point = 0;
    const auto used = utf8proc_iterate(reinterpret_cast<const uint8_t*>(bytes.data()), std::ssize(bytes), &code_point);
    if (used < 0) return false;
    bytes.remove_prefix(used);
  }
  return true;
}

}  // namespace bert
