#include "core/key_type.h"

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

}  // namespace bert::key_type
