// PTX as written. Every string is a view into the text that the program embeds.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

namespace gpusim {

struct Type {
  enum Kind : uint8_t { kBits, kUnsigned, kSigned, kFloat, kHalf, kBrainHalf, kPredicate };
  Kind kind = kBits;
  unsigned bytes = 4;

  bool is_integer() const { return kind <= kSigned; }
  bool is_16_bit_float() const { return kind == kHalf || kind == kBrainHalf; }
  bool is_pair() const { return is_16_bit_float() && bytes == 4; }
};

constexpr Type kWord{Type::kBits, 4};
constexpr Type kDoubleWord{Type::kBits, 8};

// Takes a name such as "f32", without its dot.
std::optional<Type> type_named(std::string_view name);

struct Operand {
  // kGroup is {a, b}, (a, b) or a|b. kAddress is [name + offset], where the name may be missing.
  enum Kind : uint8_t { kName, kNumber, kGroup, kAddress };
  Kind kind = kName;
  bool negated = false;  // by ! or -
  std::string_view text;
  int64_t offset = 0;
  std::vector<Operand> parts;
};

// The bits of a kNumber operand as a value of the given type.
uint64_t literal_bits(const Operand& number, Type type);

struct Variable {
  std::string_view space;  // ".reg", ".shared" and so on
  std::string_view name;
  Type type;
  size_t alignment = 1;
  size_t size = 0;     // in bytes; 0 for an array of unknown size
  unsigned range = 0;  // %r<5> declares %r0 to %r4
  std::vector<Operand> initializer;
};

// Where a statement came from.
struct Origin {
  std::string_view text;
  int line = 0;
  int source_file = 0;  // these two are known under nvcc -lineinfo
  int source_line = 0;
};

struct Statement {
  enum Kind : uint8_t { kInstruction, kLabel, kBranchTargets, kDeclaration, kOpenScope, kCloseScope };
  Kind kind = kInstruction;
  Origin origin;
  std::string_view name;  // the label, or the opcode with its modifiers
  std::optional<Operand> guard;
  std::vector<Operand> operands;
  std::vector<Variable> variables;
};

struct Function {
  std::string_view name;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  unsigned max_threads = 0;                  // 0 without launch bounds
  std::array<unsigned, 3> required_block{};  // zeros unless the kernel insists
  std::string_view body;                     // from its opening brace on; empty for an external function
  int body_line = 0;
};

struct Module {
  std::map<std::string_view, Function> functions;
  std::map<std::string_view, Variable> variables;
  std::map<int, std::string_view> source_files;
};

// Skips the bodies of functions: a run launches few of a program's kernels.
Module parse_module(std::string_view text);
std::vector<Statement> parse_body(const Function& function);

}  // namespace gpusim
