#include "core/encoding.h"

#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>
#include <unicode/unistr.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "core/errors.h"
#include "core/text.h"

namespace bert {
namespace {

// How many bytes at the start are whole characters of UTF-8. It skips ASCII 32 bytes at a time.
size_t count_utf8(std::string_view bytes) {
  size_t at = 0;
  for (std::array<uint64_t, 4> words{}; at < bytes.size();) {
    const size_t end = std::min(at + sizeof(words), bytes.size());
    if (end - at == sizeof(words)) std::memcpy(words.data(), &bytes[at], sizeof(words));
    if (end < bytes.size() && ((words[0] | words[1] | words[2] | words[3]) & 0x8080808080808080) == 0) at = end;
    for (size_t next = at; at < end; at = next) {
      UChar32 code = 0;
      U8_NEXT(bytes.data(), next, bytes.size(), code);  // NOLINT(bugprone-inc-dec-in-conditions): ICU's macro
      if (code < 0) return at;
    }
  }
  return at;
}

// CRLF becomes LF. So does a bare CR, in a file that has no other line ends.
std::string with_line_feeds(std::string_view rest) {
  // A line feed at the very end does not count: an editor may have added it to a file of bare returns.
  const bool has_line_feeds = rest.substr(0, rest.size() - 1).find('\n') != std::string_view::npos;
  if (!has_line_feeds && rest.ends_with("\r\n")) rest.remove_suffix(1);
  std::string text;
  text.reserve(rest.size());
  for (const char byte : rest) {
    while (byte == '\n' && text.ends_with('\r')) text.pop_back();
    text += byte == '\r' && !has_line_feeds ? '\n' : byte;
  }
  if (text.ends_with('\r')) text.back() = '\n';
  return text;
}

}  // namespace

TextDecoder::TextDecoder(std::string_view start) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&status));
  const std::string sample(start.substr(0, 32));
  ucsdet_setText(detector.getAlias(), sample.data(), narrow<int32_t>(sample.size()), &status);
  const UCharsetMatch* match = start.empty() ? nullptr : ucsdet_detect(detector.getAlias(), &status);
  // ICU goes by the byte-order mark, or else by the zero bytes of wide text. Only a form of Unicode is accepted.
  const std::string name =
      match != nullptr && ucsdet_getConfidence(match, &status) >= 50 ? ucsdet_getName(match, &status) : "";
  if (name.starts_with("UTF-")) encoding = name;
  status = U_ZERO_ERROR;  // finding no match is no failure
  converter_.reset(ucnv_open(encoding.c_str(), &status), ucnv_close);
  ucnv_setToUCallBack(converter_.get(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);
  if (U_FAILURE(status) != 0) fail("ICU cannot read {}: {}. Check its installation", encoding, u_errorName(status));
}

void TextDecoder::decode(std::string_view bytes, bool is_last, std::string& text) {
  constexpr size_t kSliceBytes = 256;
  std::array<UChar, 2 * kSliceBytes> units;  // ICU converts by way of UTF-16
  for (bool has_stopped = true; has_stopped || !bytes.empty();) {
    UErrorCode status = U_ZERO_ERROR;
    // Valid UTF-8 is only copied: converting it to UTF-16 and back would slow bert_data encode.
    const bool can_copy = encoding == "UTF-8" && ucnv_toUCountPending(converter_.get(), &status) == 0;
    const size_t copied = can_copy ? count_utf8(bytes) : 0;
    text.append(bytes.substr(0, copied));
    const char* source = bytes.data() + copied;
    const size_t end = std::min(copied + kSliceBytes, bytes.size());
    UChar* target = units.data();
    ucnv_toUnicode(converter_.get(), &target, units.data() + units.size(), &source, bytes.data() + end, nullptr,
                   /*flush=*/is_last && end == bytes.size() ? 1 : 0, &status);
    icu::UnicodeString(0, units.data(), static_cast<int32_t>(target - units.data())).toUTF8String(text);
    bytes.remove_prefix(source - bytes.data());
    has_stopped = U_FAILURE(status) != 0;  // just after something invalid
    if (has_stopped && invalid_sequences++ == 0) first_invalid = text.size();
  }
}

std::string read_text(const Path& path, int64_t max_bytes) {
  const std::string bytes = read_file(path, max_bytes);
  TextDecoder decoder(bytes);
  std::string text;
  decoder.decode(bytes, true, text);
  if (text.find('\0') != std::string::npos) {
    reject("{} is not a text file: it holds zero bytes. Check the path, unpack it, or save it as UTF-8", path.string());
  }
  if (decoder.invalid_sequences > 0) {
    reject("{} line {} is not {}. Save the file as UTF-8, which a spreadsheet calls 'CSV UTF-8'", path.string(),
           split_lines(with_line_feeds(text.substr(0, decoder.first_invalid) + "?")).size(), decoder.encoding);
  }
  std::string_view rest = text;
  while (rest.starts_with(kByteOrderMark)) rest.remove_prefix(kByteOrderMark.size());
  if (rest.ends_with('\x1A')) rest.remove_suffix(1);  // the end mark that `copy` leaves on Windows
  return with_line_feeds(rest);
}

bool is_utf8(std::string_view bytes) { return count_utf8(bytes) == bytes.size(); }

}  // namespace bert
