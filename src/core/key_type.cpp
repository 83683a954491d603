#include "core/key_type.h"

#include "core/quantities.h"

namespace bert::key_type {

KeyType<bool> flag() { return {"true or false", &Section::flag}; }

KeyType<double> number(Interval allowed) {
  const bool is_any = allowed.low == -allowed.high;
  return {is_any ? "a number" : "a number " + allowed.describe(),
          [=](const Section& section, std::string_view key) { return section.number(key, allowed); }};
}

KeyType<std::string> text() { return {"text", &Section::text}; }

KeyType<std::vector<std::string>> texts() {
  return {"text, or a list", [](const Section& section, std::string_view key) {
            return section.find(key) != nullptr ? std::make_optional(section.texts(key)) : std::nullopt;
          }};
}

KeyType<Path> path() {
  return {"a path", &Section::path, [](const Path& value) { return Json(value.string()); }};
}

KeyType<int64_t> count(int64_t low, int64_t high) {
  return {fmt::format("a whole number from {} to {}, which may end in K, M, B or T", low, high),
          [=](const Section& section, std::string_view key) -> std::optional<int64_t> {
            const std::string word = section.text(key).value_or("");
            if (!has_unit(word)) return section.integer(key, low, high);
            const int64_t value = parse_count(word, section.place(key));
            if (value >= low && value <= high) return value;
            section.refuse(key, fmt::format("is {}. Use a value from {} to {}", word, low, high));
          }};
}

}  // namespace bert::key_type
