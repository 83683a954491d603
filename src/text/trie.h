#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string_view>
#include <vector>

#include "core/errors.h"

namespace bert {

// Byte strings with ids. The edges lie in one hash table, and a node is the slot of the edge that leads to it.
class Trie {
 public:
  using Node = uint32_t;
  static constexpr Node kRoot = 0;
  static constexpr Node kNowhere = ~Node{0};
  static constexpr int32_t kNoId = -1;

  struct Match {
    int32_t id = kNoId;
    size_t bytes = 0;
  };

  // With room for strings of this many bytes in all.
  explicit Trie(size_t bytes = 0) : slots_(std::bit_ceil(bytes + bytes / 4 + 4)) {
    if (slots_.size() > 1 << 23) reject("the vocabulary's tokens have over 6 MiB in all. Use a smaller one");
    shift_ = 32 - std::countr_zero(slots_.size());
    slots_[kRoot].edge = kFree - 1;
  }

  // A string's last id holds.
  void add(std::string_view text, int32_t id) {
    Node node = kRoot;
    for (const char byte : text) {
      const uint32_t edge = edge_of(node, byte);
      node = slot_of(edge);
      slots_[node].edge = edge;
    }
    slots_[node].id = id;
  }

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
    for_each_prefix(text, node, [&](Match match) { longest = match; });
    return longest;
  }

 private:
  static constexpr uint32_t kFree = ~uint32_t{0};
  struct Slot {
    uint32_t edge = kFree;
    int32_t id = kNoId;
  };

  static uint32_t edge_of(Node parent, char byte) { return parent << 8 | static_cast<unsigned char>(byte); }

  Node slot_of(uint32_t edge) const {
    Node slot = edge * 0x9E3779B1U >> shift_;
    while (slots_[slot].edge != edge && slots_[slot].edge != kFree) slot = (slot + 1) & (slots_.size() - 1);
    return slot;
  }

  Node child(Node parent, char byte) const {
    const Node slot = slot_of(edge_of(parent, byte));
    return slots_[slot].edge == kFree ? kNowhere : slot;
  }

  std::vector<Slot> slots_;
  int shift_;
};

}  // namespace bert
