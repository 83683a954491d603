// Lists of plain structs as text, the form in which World passes things between ranks.
#pragma once

#include <string>
#include <type_traits>
#include <vector>

#include "cluster/world.h"

namespace bert {

template <class Plain>
std::string to_bytes(const std::vector<Plain>& items) {
  static_assert(std::is_trivially_copyable_v<Plain>);
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(Plain)};
}

template <class Plain>
std::vector<Plain> from_bytes(const std::string& bytes) {
  std::vector<Plain> items(bytes.size() / sizeof(Plain));
  bytes.copy(reinterpret_cast<char*>(items.data()), bytes.size());
  return items;
}

// Every rank's items, end to end.
template <class Plain>
std::vector<Plain> gather_all(const World& world, const std::vector<Plain>& mine) {
  std::string bytes;
  for (const std::string& part : world.gather(to_bytes(mine))) bytes += part;
  return from_bytes<Plain>(bytes);
}

}  // namespace bert
