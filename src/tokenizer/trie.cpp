#include "tokenizer/trie.h"

#include <algorithm>
#include <span>
#include <tuple>

#include "core/errors.h"

namespace bert {
namespace {

constexpr size_t kFanOut = 256;

// By text, and then by id. Comparing the first eight bytes as one number settles most pairs, and is much faster.
std::vector<Trie::Item> sorted(const std::vector<Trie::Item>& items) {
  std::vector<std::pair<uint64_t, const Trie::Item*>> order;
  order.reserve(items.size());
  for (const Trie::Item& item : items) {
    uint64_t start = 0;
    for (size_t i = 0; i < 8; ++i) start = start << 8 | (i < item.text.size() ? static_cast<uint8_t>(item.text[i]) : 0);
    order.emplace_back(start, &item);
  }
  std::ranges::sort(order, [](const auto& a, const auto& b) {
    if (a.first != b.first) return a.first < b.first;
    return std::tie(a.second->text, a.second->id) < std::tie(b.second->text, b.second->id);
  });
  std::vector<Trie::Item> result(items.size());
  std::ranges::transform(order, result.begin(), [](const auto& entry) { return *entry.second; });
  return result;
}

}  // namespace

// A base at which all these children fit. Gaps far behind are given up, which keeps the search short.
Trie::Node Trie::find_base(const std::vector<unsigned char>& bytes, Node& first_free) {
  if (slots_.size() > 1 << 25) reject("the vocabulary's tokens have over 32 MiB in all. Use a smaller one");
  first_free = std::max<Node>(first_free + 3 * kFanOut, slots_.size()) - 3 * kFanOut;
  while (slots_[first_free].parent != kNowhere) ++first_free;
  for (Node base = first_free - bytes[0];; ++base) {
    if (slots_.size() <= base + kFanOut) slots_.resize(base + kFanOut + 1);
    if (std::ranges::all_of(bytes, [&](unsigned char byte) { return slots_[base + byte].parent == kNowhere; }))
      return base;
  }
}

// Depth first, so that the nodes of a word's end share a cache line.
Trie::Trie(const std::vector<Item>& unsorted) : slots_(kFanOut + 1) {
  const std::vector<Item> items = sorted(unsorted);
  struct Branch {
    Node node;
    size_t depth;
    std::span<const Item> items;
  };
  std::vector<Branch> waiting = {{kRoot, 0, items}};
  std::vector<unsigned char> bytes;
  Node first_free = kFanOut;
  while (!waiting.empty()) {
    Branch branch = waiting.back();
    waiting.pop_back();
    for (; !branch.items.empty() && branch.items[0].text.size() == branch.depth;
         branch.items = branch.items.subspan(1)) {
      slots_[branch.node].id = branch.items[0].id;
    }
    bytes.clear();
    const size_t first_child = waiting.size();
    for (std::span<const Item> rest = branch.items; !rest.empty(); rest = rest.subspan(waiting.back().items.size())) {
      const char byte = rest[0].text[branch.depth];
      const auto end = std::ranges::find_if(rest, [&](const Item& item) { return item.text[branch.depth] != byte; });
      bytes.push_back(byte);
      waiting.push_back({kNowhere, branch.depth + 1, {rest.begin(), end}});
    }
    if (bytes.empty()) continue;
    const Node base = find_base(bytes, first_free);
    slots_[branch.node].base = base;
    for (size_t i = 0; i < bytes.size(); ++i) {
      waiting[first_child + i].node = base + bytes[i];
      slots_[base + bytes[i]].parent = branch.node;
    }
  }
}

}  // namespace bert
