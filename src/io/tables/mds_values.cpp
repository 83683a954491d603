#include "io/tables/mds_values.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/text.h"
#include "io/json_lines.h"
#include "io/tables/packed_integers.h"

namespace bert {
namespace {

// An array whose values we have no use for.
constexpr Cell kOtherArray = {Cell::Kind::nested, "[...]"};

template <class Float>
std::optional<Cell> decode_float(std::string_view bytes, CellMemory& memory) {
  Float value = 0;
  if (bytes.size() != sizeof(value)) return std::nullopt;
  std::memcpy(&value, bytes.data(), bytes.size());
  return std::isfinite(value) ? memory.keep(Cell::Kind::scalar, fmt::format("{}", value)) : Cell{Cell::Kind::null};
}

std::optional<Cell> decode_json(std::string_view bytes, CellMemory& memory) {
  const nlohmann::json value = parse_json_line(bytes);
  if (value.is_discarded()) return std::nullopt;
  if (value.is_null()) return Cell{Cell::Kind::null};
  if (value.is_string()) return memory.keep(Cell::Kind::text, value.get<std::string>());
  return Cell{value.is_structured() ? Cell::Kind::nested : Cell::Kind::scalar, bytes};
}

// Takes the shape from the front: a byte of 4 * dimensions + log2(the bytes of each), and then the dimensions. Returns
// the count of values.
std::optional<uint64_t> take_shape(std::string_view& bytes, std::vector<int64_t>& dimensions) {
  if (bytes.empty()) return std::nullopt;
  const IntegerType type{size_t{1} << (bytes[0] & 3), false};
  const size_t size = type.bytes * ((bytes[0] & 0xFF) >> 2);
  if (bytes.size() <= size || !unpack_integers(bytes.substr(1, size), type, dimensions)) return std::nullopt;
  bytes.remove_prefix(1 + size);
  uint64_t count = 1;
  for (const int64_t dimension : dimensions) {
    if (__builtin_mul_overflow(count, dimension, &count)) return std::nullopt;
  }
  return count;
}

// `form` is what follows "ndarray": nothing, ":TYPE" or ":TYPE:SHAPE". What it leaves out is in front of the values.
std::optional<Cell> decode_array(std::string_view form, std::string_view bytes, CellMemory& memory) {
  const size_t shape_mark = form.find(':', 1);
  std::optional<IntegerType> type;
  if (form.empty()) {
    if (bytes.empty()) return std::nullopt;
    // The count of bits, plus 1 if they are signed and 2 for floats.
    if ((bytes[0] & 2) == 0) type = {static_cast<size_t>(bytes[0] & 0xFF) / 8, (bytes[0] & 1) != 0};
    bytes.remove_prefix(1);
  } else {
    type = IntegerType::named(form.substr(1, shape_mark - 1));
  }
  if (!type) return kOtherArray;
  const bool is_shape_named = shape_mark != std::string_view::npos;
  const std::optional<uint64_t> count = is_shape_named ? std::nullopt : take_shape(bytes, memory.integers);
  if (is_shape_named ? !integers_of({Cell::Kind::text, form.substr(shape_mark + 1)}, memory.integers) : !count) {
    return std::nullopt;
  }
  // The rows of a matrix must not be joined in silence. A batch of one, as a tokenizer returns it, is a list.
  const auto is_long = [](int64_t dimension) { return dimension > 1; };
  if (std::ranges::count_if(memory.integers, is_long) > 1) return kOtherArray;
  if (!unpack_integers(bytes, *type, memory.integers) || (count && count != memory.integers.size()))
    return std::nullopt;
  return memory.kept_integers();
}

}  // namespace

std::optional<Cell> decode_mds_value(std::string_view encoding, std::string_view bytes, CellMemory& memory) {
  if (encoding.starts_with("str")) {  // str_int, str_float and str_decimal are numbers in digits
    if (!simdjson::validate_utf8(bytes)) return std::nullopt;
    return Cell{encoding == "str" ? Cell::Kind::text : Cell::Kind::scalar, bytes};
  }
  if (const std::optional<IntegerType> type = IntegerType::named(encoding == "int" ? "int64" : encoding)) {
    if (bytes.size() != type->bytes || !unpack_integers(bytes, *type, memory.integers)) return std::nullopt;
    return memory.keep(Cell::Kind::scalar, std::to_string(memory.integers[0]));
  }
  if (encoding == "float32") return decode_float<float>(bytes, memory);
  if (encoding == "float64") return decode_float<double>(bytes, memory);
  if (encoding == "json") return decode_json(bytes, memory);
  if (constexpr std::string_view kArray = "ndarray"; encoding.starts_with(kArray)) {
    return decode_array(encoding.substr(kArray.size()), bytes, memory);
  }
  return Cell{Cell::Kind::bytes, bytes};
}

}  // namespace bert
