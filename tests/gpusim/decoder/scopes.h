// What the names in a kernel mean, block by nested block.
#pragma once

#include <charconv>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "engine/kernel.h"

namespace gpusim {

struct Symbol {
  enum Kind : uint8_t { kRegister, kMemory, kDynamicShared, kLabel, kJumpTable };
  Kind kind = kRegister;
  uint64_t value = 0;  // a register, an address, the register with the dynamic address, a label or a table
  Space space = Space::kGeneric;
  unsigned range = 0;  // the symbol stands for this many numbered registers
  bool is_predicate = false;
};

class Scopes {
 public:
  Scopes() { open(); }

  void open() { scopes_.emplace_back(); }
  void close() { scopes_.pop_back(); }
  void declare(std::string_view name, Symbol symbol) { declare_in(scopes_.back(), name, symbol); }
  void declare_outermost(std::string_view name, Symbol symbol) { declare_in(scopes_.front(), name, symbol); }

  std::optional<Symbol> find(std::string_view name) const {
    const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
    unsigned number = UINT32_MAX;
    std::from_chars(stem.end(), name.end(), number);
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      if (const auto exact = scope->names.find(name); exact != scope->names.end()) return exact->second;
      const auto range = scope->ranges.find(stem);
      if (range != scope->ranges.end() && number < range->second.range) {
        Symbol numbered = range->second;
        numbered.value += number;
        return numbered;
      }
    }
    return std::nullopt;
  }

 private:
  struct Scope {
    std::unordered_map<std::string_view, Symbol> names, ranges;
  };

  static void declare_in(Scope& scope, std::string_view name, Symbol symbol) {
    (symbol.range != 0 ? scope.ranges : scope.names)[name] = symbol;
  }

  std::vector<Scope> scopes_;
};

}  // namespace gpusim
