#include "core/text.h"

#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/errors.h"

namespace bert {
namespace {

std::string to_utf8(std::string_view bytes, const char* encoding, const Path& path) {
  std::string text(bytes.size() * 2, '\0');
  text.resize(Transcoder(encoding, path).convert(bytes, text));
  if (!bytes.empty()) reject("{} starts as {} text but is damaged. Save it as UTF-8", path.string(), encoding);
  return text;
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == to[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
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
  const bool has_line_feeds = rest.find('\n') != std::string_view::npos;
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

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size());
    lines.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

std::string_view trim(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\n\r");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\n\r") - first + 1);
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string joined;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) joined += separator;
    joined += parts[i];
  }
  return joined;
}

std::string nearest(std::string_view word, const std::vector<std::string>& candidates) {
  const std::string lower = to_lower(word);
  // A shortened key, such as `warmup`, is nearer to the key that contains it than to an unrelated short one.
  const auto distance = [&](const std::string& candidate) {
    const size_t edits = edit_distance(lower, candidate);
    return lower.size() > 2 && candidate.find(lower) != std::string::npos ? edits : edits * 10;
  };
  return *std::ranges::min_element(candidates, {}, distance);
}

std::string printable(std::string_view text) {
  std::string shown;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte < 0x20 || byte == 0x7F) {
      shown += fmt::format("\\x{:02x}", byte);
    } else {
      shown += letter;
    }
  }
  return shown;
}

std::string format_bytes(int64_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / (1 << 20);
  return mebibytes < 1024 ? fmt::format("{:.0f} MiB", std::ceil(mebibytes))
                          : fmt::format("{:.1f} GiB", mebibytes / 1024);
}

std::string format_duration(double seconds) {
  const int64_t whole = std::llround(seconds);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace bert
