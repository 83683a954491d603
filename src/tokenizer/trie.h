// Looks up which tokens a text starts with.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace bert {

// Byte strings with ids, as a double array: a node's child for a byte lies at its base plus that byte.
class Trie {
 public:
  using Node = uint32_t;
  static constexpr Node kRoot = 0;
  static constexpr Node kNowhere = ~Node{0};
  static constexpr int32_t kNoId = -1;

  struct Item {
    std::string_view text;
    int32_t id;
  };
  struct Match {
    int32_t id = kNoId;
    size_t bytes = 0;
  };

  // Of equal strings, the highest id holds.
  explicit Trie(const std::vector<Item>& unsorted = {});

  Node walk(std::string_view text, Node node = kRoot) const {
    for (size_t i = 0; i < text.size() && node != kNowhere; ++i) node = child(node, text[i]);
    return node;
  }

  int32_t find(std::string_view text) const {
    const Node node = walk(text);
    return node == kNowhere ? kNoId : slots_[node].id;
  }

  // Calls `visit` with each Match that starts `text`, shortest first.
  template <class Visit>
  void for_each_prefix(std::string_view text, Node node, const Visit& visit) const {
    for (size_t i = 0; i < text.size() && node != kNowhere; ++i) {
      node = child(node, text[i]);
      if (node != kNowhere && slots_[node].id != kNoId) visit(Match{slots_[node].id, i + 1});
    }
  }

  Match longest_prefix(std::string_view text, Node node = kRoot) const {
    Match longest;
    for (size_t i = 0; i < text.size() && node != kNowhere && (node = child(node, text[i])) != kNowhere; ++i) {
      // Written as choices, since a branch here would often be mispredicted.
      const int32_t id = slots_[node].id;
      longest = {id != kNoId ? id : longest.id, id != kNoId ? i + 1 : longest.bytes};
    }
    return longest;
  }

 private:
  struct Slot {
    Node parent = kNowhere;
    Node base = 0;
    int32_t id = kNoId;
  };

  Node child(Node parent, char byte) const {
    const Node slot = slots_[parent].base + static_cast<unsigned char>(byte);
    return slots_[slot].parent == parent ? slot : kNowhere;
  }

  Node find_base(const std::vector<unsigned char>& bytes, Node& first_free);

  std::vector<Slot> slots_;
};

}  // namespace bert
