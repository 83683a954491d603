// A table of config keys, with one row for each. Parsing, the check for unknown keys, the resume guard, the comparison
// between ranks and --list-keys all follow from the rows, so a key is spelt in one place.
//
// A row names the field that the key fills, and that field's initial value is the key's default.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/key_type.h"

namespace bert {

// What a change of a key's value means. Each role includes the demands of those before it.
enum class KeyRole {
  local,   // it may differ between hosts, and from one launch to the next
  shared,  // all ranks must have the same value
  recipe,  // it decides what is learned, so a resume with another value needs --accept-changes
  shape,   // it sizes the weights, so it can never change
};

// What a row says, apart from how it reaches its field.
struct KeyInfo {
  std::string name;  // dotted, if the key lies in a section: "optimizer.beta1"
  std::string type;
  KeyRole role = KeyRole::local;
  std::string help;
  bool is_required = false;
  std::vector<std::string> rivals;  // the keys of its section that cannot be set together with it
};

// A row, for a key that fills a field of Target.
template <class Target>
struct Key : KeyInfo {
  using Reader = std::function<void(const Section&, std::string_view key, Target&)>;
  using Writer = std::function<Json(const Target&)>;

  Key(KeyInfo info, Reader reader, Writer writer)
      : KeyInfo(std::move(info)), read(std::move(reader)), value(std::move(writer)) {}

  // The field is a Value, or an optional one that stays absent unless the key is set.
  template <class Field, class Value>
  Key(const char* key, Field Target::*field, const KeyType<Value>& kind, KeyRole use, const char* meaning)
      : KeyInfo{key, kind.description, use, meaning},
        read([field, read_value = kind.read](const Section& section, std::string_view last_name, Target& target) {
          std::optional<Value> given = read_value(section, last_name);
          if (!given) return;
          if constexpr (std::is_same_v<Field, Value>) {
            target.*field = std::move(*given);
          } else {
            target.*field = std::move(given);
          }
        }),
        value([field, write = kind.write](const Target& target) {
          if constexpr (std::is_same_v<Field, Value>) {
            return write(target.*field);
          } else {
            return target.*field ? write(*(target.*field)) : Json();
          }
        }) {}

  Key required() && {
    is_required = true;
    return std::move(*this);
  }
  Key instead_of(const char* other) && {
    rivals.emplace_back(other);
    return std::move(*this);
  }

  Reader read;
  Writer value;  // null if it is not set
};

template <class Target>
using KeyTable = std::vector<Key<Target>>;

// A key and its value, which is all that is needed of a row once it has been read.
struct KeyValue : KeyInfo {
  // The value as a person would type it: a word has no quotes, and a list is JSON.
  std::string text() const;

  Json value;
};
using KeyValues = std::vector<KeyValue>;

// Appends the rows of a struct that is a field of Target. `prefix` is their section's name and a dot, or empty.
template <class Target, class Part>
void add_keys(KeyTable<Target>& table, const std::string& prefix, Part Target::*part, const KeyTable<Part>& rows) {
  for (const Key<Part>& row : rows) {
    table.emplace_back(
        row,
        [part, read = row.read](const Section& section, std::string_view key, Target& target) {
          read(section, key, target.*part);
        },
        [part, value = row.value](const Target& target) { return value(target.*part); });
    table.back().name.insert(0, prefix);
  }
}

template <class Target>
std::vector<std::string> names_in(const KeyTable<Target>& table) {
  std::vector<std::string> names(table.size());
  std::ranges::transform(table, names.begin(), &KeyInfo::name);
  return names;
}

// Refuses any key that is not among these dotted names, and suggests the nearest one.
void refuse_unknown_keys(const Section& section, const std::vector<std::string>& names);

// The section that holds a dotted key, and the key's name there.
std::pair<Section, std::string> find_section_of(const Section& top, const std::string& name);

// Whether the key gives way to a rival, since only that one is from the command line. Any other clash is refused.
bool yields_to_rival(const Section& section, const KeyInfo& key);

// Refuses a section that has neither the key nor a rival of it.
void require_key(const Section& section, const KeyInfo& key);

template <class Target>
void require_keys(const Section& section, const KeyTable<Target>& table) {
  for (const Key<Target>& key : table) {
    if (key.is_required) require_key(section, key);
  }
}

// Fills the fields of the keys that are set, and leaves the others as they are.
template <class Target>
void read_keys(const Section& top, const KeyTable<Target>& table, Target& target) {
  for (const Key<Target>& key : table) {
    const auto [section, name] = find_section_of(top, key.name);
    if (!yields_to_rival(section, key)) key.read(section, name, target);
  }
}

// Every key with its value in `target`. For a new Target, those are the defaults.
template <class Target>
KeyValues values_of(const KeyTable<Target>& table, const Target& target, const std::string& prefix = "") {
  KeyValues values;
  values.reserve(table.size());
  for (const Key<Target>& key : table) {
    values.push_back({key, key.value(target)});
    values.back().name.insert(0, prefix);
  }
  return values;
}

// A line of YAML for each key, with its value, and its help and type as a comment.
std::string describe_keys(const KeyValues& keys);

}  // namespace bert
