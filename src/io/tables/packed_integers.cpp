#include "io/tables/packed_integers.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "core/text.h"

namespace bert {
namespace {

static_assert(std::endian::native == std::endian::little);

template <class Integer>
void widen(std::string_view bytes, std::vector<int64_t>& integers) {
  for (size_t i = 0; i < integers.size(); ++i) {
    Integer value{};
    std::memcpy(&value, &bytes[i * sizeof(Integer)], sizeof(Integer));
    integers[i] = value;  // NOLINT(bugprone-signed-char-misuse): int8 is a number here
  }
}

bool parse_integers(std::string_view text, std::vector<int64_t>& integers) {
  text = trim(text);
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  integers.clear();
  for (size_t at = 0; (at = text.find_first_not_of(", \t\r\n", at)) != std::string_view::npos;) {
    const auto [end, error] = std::from_chars(&text[at], text.data() + text.size(), integers.emplace_back());
    if (error != std::errc()) return false;
    at = end - text.data();
  }
  return true;
}

// Version 1: a mark, the header's size, a header that names the type as in '<u2', and the values.
bool unpack_npy(std::string_view bytes, std::vector<int64_t>& integers) {
  constexpr size_t kBeforeHeader = 10;
  constexpr std::string_view kTypeKey = "'descr': '";
  if (bytes.size() < kBeforeHeader) return false;
  const size_t start = kBeforeHeader + (bytes[8] & 0xFF) + 256 * static_cast<size_t>(bytes[9] & 0xFF);
  const size_t key = bytes.substr(0, start).find(kTypeKey);
  if (start > bytes.size() || key == std::string_view::npos) return false;
  const std::string_view type = bytes.substr(key + kTypeKey.size(), 3);
  if (type.size() < 3 || type[0] == '>' || (type[1] != 'i' && type[1] != 'u')) return false;
  return unpack_integers(bytes.substr(start), {static_cast<size_t>(type[2] - '0'), type[1] == 'i'}, integers);
}

}  // namespace

std::optional<IntegerType> IntegerType::named(std::string_view name) {
  const bool is_signed = !name.starts_with('u');
  name.remove_prefix(is_signed ? 0 : 1);
  for (const size_t bytes : {1, 2, 4, 8}) {
    if (name == "int" + std::to_string(8 * bytes)) return IntegerType{bytes, is_signed};
  }
  return std::nullopt;
}

bool unpack_integers(std::string_view bytes, IntegerType type, std::vector<int64_t>& integers) {
  if (type.bytes > 8 || !std::has_single_bit(type.bytes) || bytes.size() % type.bytes != 0) return false;
  integers.resize(bytes.size() / type.bytes);
  if (type.bytes == 1) type.is_signed ? widen<int8_t>(bytes, integers) : widen<uint8_t>(bytes, integers);
  if (type.bytes == 2) type.is_signed ? widen<int16_t>(bytes, integers) : widen<uint16_t>(bytes, integers);
  if (type.bytes == 4) type.is_signed ? widen<int32_t>(bytes, integers) : widen<uint32_t>(bytes, integers);
  if (type.bytes == 8) widen<int64_t>(bytes, integers);
  return true;
}

std::optional<std::span<const int64_t>> integers_of(const Cell& cell, std::vector<int64_t>& memory) {
  if (cell.kind == Cell::Kind::integers) return cell.integers;
  const bool is_read = cell.kind != Cell::Kind::bytes
                           ? cell.kind != Cell::Kind::scalar && parse_integers(cell.text, memory)
                       : cell.text.starts_with("\x93NUMPY\1") ? unpack_npy(cell.text, memory)
                                                              : unpack_integers(cell.text, {}, memory);
  return is_read ? std::optional(std::span<const int64_t>(memory)) : std::nullopt;
}

}  // namespace bert
