#include "core/encoding.h"

#include <unicode/uchar.h>
#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>
#include <unicode/unistr.h>
#include <unicode/ustring.h>

#include <array>

#include "core/errors.h"
#include "core/text.h"

namespace bert {
namespace {

// ICU calls this at each invalid sequence. Clearing the status makes it go on with the next byte.
void skip_and_count(const void* context, UConverterToUnicodeArgs* arguments, const char* /*bytes*/, int32_t /*length*/,
                    UConverterCallbackReason reason, UErrorCode* status) {
  if (reason > UCNV_IRREGULAR) return;  // the converter is being reset or closed
  auto& invalid = *static_cast<InvalidSequences*>(const_cast<void*>(context));
  if (invalid.count++ == 0) invalid.end_of_first = arguments->source;
  *status = U_ZERO_ERROR;
}

// ICU writes less than 2 GiB in one call, and a table's text may be larger.
std::string decode_all(TextDecoder& decoder, std::string_view bytes) {
  constexpr size_t kPieceBytes = 1 << 20;
  std::string text;
  text.reserve(bytes.size() + kPieceBytes);
  for (size_t at = 0; at < bytes.size(); at += kPieceBytes) {
    decoder.decode(bytes.substr(at, kPieceBytes), at + kPieceBytes >= bytes.size(), text);
  }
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
  from_.reset(ucnv_open(encoding.c_str(), &status), ucnv_close);
  to_.reset(ucnv_open("UTF-8", &status), ucnv_close);
  ucnv_setToUCallBack(from_.get(), skip_and_count, &invalid, nullptr, nullptr, &status);
  if (U_FAILURE(status) != 0) fail("ICU cannot read {}: {}. Check its installation", encoding, u_errorName(status));
}

void TextDecoder::decode(std::string_view bytes, bool is_last, std::string& text) {
  // Only UTF-16 grows, by at most a half. The previous piece may have left part of a character.
  const size_t start = text.size();
  text.resize(start + bytes.size() + (encoding.starts_with("UTF-16") ? bytes.size() / 2 : 0) + 8);
  char* target = &text[start];
  const char* source = bytes.empty() ? "" : bytes.data();
  std::array<UChar, 1024> pivot;  // ICU converts by way of UTF-16
  UChar* pivot_source = pivot.data();
  UChar* pivot_target = pivot.data();
  UErrorCode status = U_ZERO_ERROR;
  ucnv_convertEx(to_.get(), from_.get(), &target, text.data() + text.size(), &source, source + bytes.size(),
                 pivot.data(), &pivot_source, &pivot_target, pivot.data() + pivot.size(), /*reset=*/0,
                 /*flush=*/is_last ? 1 : 0, &status);
  if (U_FAILURE(status) != 0) fail("ICU could not convert {}: {}", encoding, u_errorName(status));
  text.resize(target - text.data());
}

std::string TextDecoder::decode_alone(std::string_view bytes) const {
  std::string text;
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is passed too
  return icu::UnicodeString(bytes.data(), narrow<int32_t>(bytes.size()), encoding.c_str()).toUTF8String(text);
}

std::string with_line_feeds(std::string_view rest) {
  if (rest.find('\r') == std::string_view::npos) return std::string(rest);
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

void refuse_zero_bytes(const Path& path) {
  reject("{} is not a text file: it holds zero bytes. Check the path, unpack it, or save it as UTF-8", path.string());
}

void refuse_encoding(const Path& path, int64_t line, const std::string& encoding) {
  reject("{} line {} is not {}. Save the file as UTF-8, which a spreadsheet calls 'CSV UTF-8'", path.string(), line,
         encoding);
}

std::string read_text(const Path& path, int64_t max_bytes) {
  const std::string bytes = read_file(path, max_bytes);
  TextDecoder decoder(bytes);
  const std::string text = decode_all(decoder, bytes);
  if (text.find('\0') != std::string::npos) refuse_zero_bytes(path);
  if (decoder.invalid.count > 0) {
    TextDecoder again(bytes);
    const std::string before = decode_all(again, {bytes.data(), decoder.invalid.end_of_first});
    refuse_encoding(path, std::ssize(split_lines(with_line_feeds(before + "?"))), decoder.encoding);
  }
  std::string_view rest = text;
  while (rest.starts_with(kByteOrderMark)) rest.remove_prefix(kByteOrderMark.size());
  if (rest.ends_with(kWindowsEndMark)) rest.remove_suffix(1);
  return with_line_feeds(rest);
}

bool is_invisible(std::string_view text) {
  const auto wide = icu::UnicodeString::fromUTF8(text);
  for (int32_t at = 0; at < wide.length(); at = wide.moveIndex32(at, 1)) {
    const UChar32 code = wide.char32At(at);
    if (u_isUWhiteSpace(code) == 0 && u_hasBinaryProperty(code, UCHAR_DEFAULT_IGNORABLE_CODE_POINT) == 0) return false;
  }
  return true;
}

bool is_utf8(std::string_view bytes) {
  UErrorCode status = U_ZERO_ERROR;
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is passed too
  u_strFromUTF8(nullptr, 0, nullptr, bytes.data(), narrow<int32_t>(bytes.size()), &status);
  return status != U_INVALID_CHAR_FOUND;
}

}  // namespace bert
