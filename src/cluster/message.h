// Turns a value into the bytes that cross between ranks, and back. All ranks run the same program, so a plain struct
// goes as it lies in memory. Anything else goes as CBOR, and a struct then lists its fields once, next to where it is
// sent: NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Type, field, ...).
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <ranges>
#include <string>
#include <type_traits>

// The library has this itself only from version 3.12.
template <class Value>
struct nlohmann::adl_serializer<std::optional<Value>> {
  static void to_json(nlohmann::json& json, const std::optional<Value>& value) {
    if (value) json = *value;
  }
  static void from_json(const nlohmann::json& json, std::optional<Value>& value) {
    value = json.is_null() ? std::nullopt : std::optional(json.get<Value>());
  }
};

namespace bert {

template <class Value>
concept PlainValue = std::is_trivially_copyable_v<Value> && !std::is_pointer_v<Value>;
template <class List>
concept PlainList = std::ranges::contiguous_range<List> && !PlainValue<List> && PlainValue<typename List::value_type>;

template <class Value>
std::string to_message(const Value& value) {
  if constexpr (PlainValue<Value>) {
    return {reinterpret_cast<const char*>(&value), sizeof(value)};
  } else if constexpr (PlainList<Value>) {
    return {reinterpret_cast<const char*>(value.data()), value.size() * sizeof(value[0])};
  } else {
    std::string bytes;
    nlohmann::json::to_cbor(nlohmann::json(value), bytes);
    return bytes;
  }
}

template <class Value>
Value from_message(const std::string& bytes) {
  Value value{};
  if constexpr (PlainValue<Value>) {
    bytes.copy(reinterpret_cast<char*>(&value), sizeof(value));
  } else if constexpr (PlainList<Value>) {
    value.resize(bytes.size() / sizeof(value[0]));
    bytes.copy(reinterpret_cast<char*>(value.data()), bytes.size());
  } else {
    value = nlohmann::json::from_cbor(bytes).get<Value>();
  }
  return value;
}

}  // namespace bert
