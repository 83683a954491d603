// Settings from a config file or the command line, each remembering where it was written so that errors can say.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/files.h"

namespace bert {

struct Setting {
  enum class Kind { empty, text, list, map };

  Kind kind = Kind::empty;
  std::string key;     // within the parent map
  std::string origin;  // "run.yaml line 7", or the argument that set it
  bool from_command_line = false;
  std::string text;
  std::vector<Setting> children;

  const Setting* find(std::string_view child_key) const;
  // Adds the child, in place of any with the same key.
  Setting& put(Setting child);
  // Gives the key this value, unless it has one.
  void put_default(const std::string& child_key, const std::string& value);
};

// A JSON file, such as a model's config.json, with its nested lists and objects.
Setting read_json_settings(const Path& path);
// `origin` is the place that errors name.
Setting settings_from_json(const std::string& text, const Path& origin);

// The values that a number may take.
struct Interval {
  std::string describe() const;

  double low = 0;
  double high = std::numeric_limits<double>::max();
  bool includes_low = true;
  bool includes_high = true;
};
inline constexpr Interval kNonNegative{};
inline constexpr Interval kPositive{.includes_low = false};
inline constexpr Interval kBelowOne{.high = 1, .includes_high = false};

// Typed reading of one map. An empty value counts as absent, and the getters then give nullopt.
class Section {
 public:
  // `name` is the dotted path for messages, and empty at the top. `map` must outlive the section.
  Section(const Setting& map, std::string name);

  void allow_only(const std::vector<std::string>& keys) const;
  void require(std::initializer_list<std::string_view> keys) const;

  const Setting* find(std::string_view key) const;
  Section section(std::string_view key) const;
  std::optional<std::string> text(std::string_view key) const;
  std::optional<Path> path(std::string_view key) const;
  // These two take one value, or a list.
  std::vector<std::string> texts(std::string_view key) const;
  std::vector<Path> paths(std::string_view key) const;
  std::optional<bool> flag(std::string_view key) const;
  std::optional<double> number(std::string_view key, Interval allowed) const;
  std::optional<int64_t> integer(std::string_view key, int64_t low, int64_t high) const;
  // Which of these words the value is, in any letter case.
  std::optional<size_t> choice_index(std::string_view key, const std::vector<std::string>& names) const;

  // "phases.1.steps"
  std::string full_name(std::string_view key) const;
  // "run.yaml line 7: phases.1.steps"
  std::string place(std::string_view key) const;
  // Rejects with the place, followed by `complaint`.
  [[noreturn]] void refuse(std::string_view key, const std::string& complaint) const;

 private:
  const Setting* map_;
  std::string name_;
};

}  // namespace bert
