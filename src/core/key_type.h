// The kinds of value that a config key can have. A kind reads and checks a value, writes it back, and describes itself.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/errors.h"
#include "core/json.h"
#include "core/settings.h"
#include "core/text.h"

namespace bert {

template <class Value>
struct KeyType {
  std::string description;  // such as "a whole number from 1 to 1024"
  // Gives nothing if the section does not set the key. A bad value is refused, with its place.
  std::function<std::optional<Value>(const Section&, std::string_view key)> read;
  std::function<Json(const Value&)> write = [](const Value& value) { return Json(value); };
};

namespace key_type {

KeyType<bool> flag();
KeyType<double> number(Interval allowed);
KeyType<std::string> text();
KeyType<std::vector<std::string>> texts();  // one value, or a list
KeyType<Path> path();
KeyType<int64_t> count(int64_t low, int64_t high);  // a whole number, which may also be written as 50B or 1.7T

template <class Integer = int64_t>
KeyType<Integer> integer(int64_t low, int64_t high) {
  return {fmt::format("a whole number from {} to {}", low, high),
          [=](const Section& section, std::string_view key) -> std::optional<Integer> {
            return section.integer(key, low, high);
          }};
}

// One of some words. A value that has several words is written as the first of them.
template <class Value>
KeyType<Value> choice(const std::vector<std::pair<std::string, Value>>& options) {
  std::vector<std::string> words;
  words.reserve(options.size());
  for (const auto& option : options) words.push_back(option.first);
  return {"one of " + join(words, ", "),
          [=](const Section& section, std::string_view key) -> std::optional<Value> {
            const std::optional<size_t> index = section.choice_index(key, words);
            return index ? std::make_optional(options[*index].second) : std::nullopt;
          },
          [=](const Value& value) -> Json {
            for (const auto& [word, meaning] : options) {
              if (meaning == value) return word;
            }
            fail("a setting has a value that is none of: {}", join(words, ", "));
          }};
}

// Also takes the word `auto`, which leaves the value absent.
template <class Value>
KeyType<std::optional<Value>> or_auto(const KeyType<Value>& type) {
  using Setting = std::optional<Value>;
  return {"auto, or " + type.description,
          [read = type.read](const Section& section, std::string_view key) -> std::optional<Setting> {
            const std::optional<std::string> word = section.text(key);
            if (!word) return std::nullopt;
            return std::make_optional(to_lower(trim(*word)) == "auto" ? Setting() : read(section, key));
          },
          [write = type.write](const Setting& value) { return value ? write(*value) : Json("auto"); }};
}

}  // namespace key_type

}  // namespace bert
