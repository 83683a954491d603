#include "io/arrow/arrow_cells.h"

#include <arrow/extension_type.h>
#include <arrow/scalar.h>
#include <arrow/util/key_value_metadata.h>

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

namespace bert::arrow_module {
namespace {

using arrow::Type;
using Kind = Cell::Kind;

template <class Array>
const Array& as(const arrow::Array& array) {
  return static_cast<const Array&>(array);
}

// Calls `visit` with the array's values, if they are integers.
template <class Visit>
bool visit_integers(const arrow::Array& array, const Visit& visit) {
  const auto visit_as = [&]<class ArrowType>(const ArrowType*) {
    if (array.type_id() == ArrowType::type_id) visit(as<arrow::NumericArray<ArrowType>>(array).raw_values());
    return array.type_id() == ArrowType::type_id;
  };
  const auto visit_as_any = [&]<class... ArrowTypes>(std::tuple<ArrowTypes...>*) {
    return (visit_as(static_cast<const ArrowTypes*>(nullptr)) || ...);
  };
  using Integers = std::tuple<arrow::Int32Type, arrow::Int64Type, arrow::UInt16Type, arrow::UInt32Type,
                              arrow::Int16Type, arrow::Int8Type, arrow::UInt8Type, arrow::UInt64Type>;
  return visit_as_any(static_cast<Integers*>(nullptr));
}

// The items of a row, or null if the array holds no lists.
std::shared_ptr<arrow::Array> list_at(const arrow::Array& array, int64_t row) {
  switch (array.type_id()) {
    case Type::LIST:
      return as<arrow::ListArray>(array).value_slice(row);
    case Type::LARGE_LIST:
      return as<arrow::LargeListArray>(array).value_slice(row);
    case Type::FIXED_SIZE_LIST:
      return as<arrow::FixedSizeListArray>(array).value_slice(row);
    case Type::LIST_VIEW:
      return as<arrow::ListViewArray>(array).value_slice(row);
    case Type::LARGE_LIST_VIEW:
      return as<arrow::LargeListViewArray>(array).value_slice(row);
    default:
      return nullptr;
  }
}

// With the fewest digits that give the value back, so that a float's 0.1 is not 0.10000000149.
template <class Float>
Cell float_cell(Float value, CellMemory& memory) {
  if (!std::isfinite(value)) return {Kind::null};
  std::array<char, 32> digits{};
  return memory.keep(Kind::scalar, {digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr});
}

nlohmann::json json_at(const arrow::Array& array, int64_t row) {
  CellMemory memory;
  const Cell cell = cell_at(array, row, memory);
  if (!cell.has_value()) return nullptr;
  if (cell.kind == Kind::integers) return memory.integers;
  if (cell.kind == Kind::text || cell.kind == Kind::bytes) return cell.text;
  const nlohmann::json value = nlohmann::json::parse(cell.text, nullptr, /*allow_exceptions=*/false);
  return value.is_discarded() ? nlohmann::json(cell.text) : value;  // a date is no JSON
}

Cell nested_cell(const nlohmann::json& value, CellMemory& memory) {
  return memory.keep(Kind::nested, value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

Cell list_cell(const arrow::Array& items, CellMemory& memory) {
  const auto widen = [&](const auto* values) { memory.integers.assign(values, values + items.length()); };
  if (items.null_count() == 0 && visit_integers(items, widen)) return memory.kept_integers();
  nlohmann::json list = nlohmann::json::array();
  for (int64_t i = 0; i < items.length(); ++i) list.push_back(json_at(items, i));
  return nested_cell(list, memory);
}

Cell record_cell(const arrow::StructArray& array, int64_t row, CellMemory& memory) {
  nlohmann::json record = nlohmann::json::object();
  for (int i = 0; i < array.num_fields(); ++i) record[array.type()->field(i)->name()] = json_at(*array.field(i), row);
  return nested_cell(record, memory);
}

// A ClassLabel has the names. A list of them has it as its `feature`.
std::vector<std::string> class_names_in(const nlohmann::json& feature) {
  if (feature.contains("feature")) return class_names_in(feature["feature"]);
  std::vector<std::string> names;
  if (!feature.contains("names") || !feature["names"].is_array()) return names;
  for (const nlohmann::json& name : feature["names"]) {
    names.push_back(name.is_string() ? name.get<std::string>() : name.dump());
  }
  return names;
}

}  // namespace

std::vector<Column> columns_of(const arrow::Schema& schema) {
  constexpr int kMaxDepth = 32;
  const std::string written = schema.metadata() ? schema.metadata()->Get("huggingface").ValueOr("") : "";
  const auto is_shallow = [](int depth, nlohmann::json::parse_event_t, nlohmann::json&) { return depth < kMaxDepth; };
  const nlohmann::json metadata = nlohmann::json::parse(written, is_shallow, /*allow_exceptions=*/false);
  std::vector<Column> columns;
  for (const std::shared_ptr<arrow::Field>& field : schema.fields()) {
    Column& column = columns.emplace_back(Column{field->name(), field->type()->ToString()});
    const auto feature = nlohmann::json::json_pointer("/info/features") / field->name();
    if (metadata.contains(feature)) column.class_names = class_names_in(metadata[feature]);
  }
  return columns;
}

Cell cell_at(const arrow::Array& array, int64_t row, CellMemory& memory) {
  if (array.IsNull(row)) return {Kind::null};
  switch (array.type_id()) {
    case Type::STRING:
      return {Kind::text, as<arrow::StringArray>(array).GetView(row)};
    case Type::LARGE_STRING:
      return {Kind::text, as<arrow::LargeStringArray>(array).GetView(row)};
    case Type::STRING_VIEW:
      return {Kind::text, as<arrow::StringViewArray>(array).GetView(row)};
    case Type::BINARY:
      return {Kind::bytes, as<arrow::BinaryArray>(array).GetView(row)};
    case Type::LARGE_BINARY:
      return {Kind::bytes, as<arrow::LargeBinaryArray>(array).GetView(row)};
    case Type::BINARY_VIEW:
      return {Kind::bytes, as<arrow::BinaryViewArray>(array).GetView(row)};
    case Type::FLOAT:
      return float_cell(as<arrow::FloatArray>(array).Value(row), memory);
    case Type::DOUBLE:
      return float_cell(as<arrow::DoubleArray>(array).Value(row), memory);
    case Type::DICTIONARY: {
      const auto& encoded = as<arrow::DictionaryArray>(array);
      return cell_at(*encoded.dictionary(), encoded.GetValueIndex(row), memory);
    }
    case Type::EXTENSION:
      return cell_at(*as<arrow::ExtensionArray>(array).storage(), row, memory);
    case Type::STRUCT:
      return record_cell(as<arrow::StructArray>(array), row, memory);
    default:
      break;
  }
  if (const std::shared_ptr<arrow::Array> items = list_at(array, row)) return list_cell(*items, memory);
  const arrow::Result<std::shared_ptr<arrow::Scalar>> scalar = array.GetScalar(row);
  if (!scalar.ok()) throw std::runtime_error(scalar.status().message());
  return memory.keep(Kind::scalar, (*scalar)->ToString());
}

}  // namespace bert::arrow_module
