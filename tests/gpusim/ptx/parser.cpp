#include <bit>
#include <cstdlib>
#include <string>

#include "ptx/lexer.h"
#include "ptx/syntax.h"

namespace gpusim {
namespace {

bool is_number(std::string_view token) { return !token.empty() && token[0] >= '0' && token[0] <= '9'; }

bool is_space(std::string_view token) {
  return token == ".reg" || token == ".param" || token == ".local" || token == ".shared" || token == ".const" ||
         token == ".global";
}

int64_t parse_integer(Lexer& lexer) {
  const bool negative = lexer.accept("-");
  if (!is_number(lexer.peek())) fail("PTX line {}: expected a number but found '{}'", lexer.line(), lexer.peek());
  const uint64_t value = std::strtoull(std::string(lexer.next()).c_str(), nullptr, 0);
  return static_cast<int64_t>(negative ? 0 - value : value);
}

int64_t parse_offset(Lexer& lexer) {
  int64_t offset = 0;
  while (lexer.accept("+") || lexer.peek() == "-") offset += parse_integer(lexer);
  return offset;
}

Operand parse_operand(Lexer& lexer);

std::vector<Operand> parse_operands(Lexer& lexer, std::string_view closer) {
  std::vector<Operand> operands;
  while (!lexer.accept(closer)) {
    if (!operands.empty()) lexer.expect(",");
    operands.push_back(parse_operand(lexer));
  }
  return operands;
}

Operand parse_operand(Lexer& lexer) {
  Operand operand;
  if (lexer.peek() == "{" || lexer.peek() == "(") {
    operand.kind = Operand::kGroup;
    operand.parts = parse_operands(lexer, lexer.next() == "{" ? "}" : ")");
  } else if (lexer.accept("[")) {
    operand.kind = Operand::kAddress;
    if (is_number(lexer.peek())) {
      operand.offset = parse_integer(lexer);
    } else {
      operand.text = lexer.next();
    }
    operand.offset += parse_offset(lexer);
    lexer.expect("]");
  } else {
    operand.negated = lexer.accept("!") || lexer.accept("-");
    const bool wrapped = lexer.accept("generic");  // a global's generic address is its address
    if (wrapped) lexer.expect("(");
    operand.text = lexer.next();
    if (wrapped) lexer.expect(")");
    operand.kind = is_number(operand.text) ? Operand::kNumber : Operand::kName;
    operand.offset = parse_offset(lexer);
    if (lexer.accept("|")) return {Operand::kGroup, false, {}, 0, {operand, parse_operand(lexer)}};
  }
  return operand;
}

// The directives that come before a variable's name.
Variable parse_attributes(Lexer& lexer) {
  Variable variable;
  variable.space = lexer.next();
  bool describes_pointee = false;
  while (lexer.peek().starts_with('.')) {
    const std::string_view word = lexer.next();
    if (word == ".align") {
      const int64_t alignment = parse_integer(lexer);
      if (!describes_pointee) variable.alignment = alignment;
    } else if (const auto type = type_named(word.substr(1))) {
      variable.type = *type;
    } else if (word == ".ptr") {
      describes_pointee = true;
    } else if (!is_space(word)) {
      fail("PTX line {}: unknown attribute {}", lexer.line(), word);
    }
  }
  variable.size = variable.type.bytes;
  variable.alignment = std::max(variable.alignment, variable.size);
  return variable;
}

Variable parse_declarator(Lexer& lexer, Variable variable) {
  variable.name = lexer.next();
  if (lexer.accept("<")) {
    variable.range = parse_integer(lexer);
    lexer.expect(">");
  }
  while (lexer.accept("[")) {
    variable.size *= lexer.peek() == "]" ? 0 : parse_integer(lexer);
    lexer.expect("]");
  }
  if (lexer.accept("=")) {
    variable.initializer = lexer.accept("{") ? parse_operands(lexer, "}") : std::vector{parse_operand(lexer)};
  }
  return variable;
}

std::vector<Variable> parse_declaration(Lexer& lexer) {
  const Variable common = parse_attributes(lexer);
  std::vector<Variable> variables{parse_declarator(lexer, common)};
  while (lexer.accept(",")) variables.push_back(parse_declarator(lexer, common));
  lexer.expect(";");
  return variables;
}

std::vector<Variable> parse_parameters(Lexer& lexer) {
  std::vector<Variable> parameters;
  if (!lexer.accept("(")) return parameters;
  while (!lexer.accept(")")) {
    parameters.push_back(parse_declarator(lexer, parse_attributes(lexer)));
    lexer.accept(",");
  }
  return parameters;
}

std::array<unsigned, 3> parse_extent(Lexer& lexer) {
  std::array<unsigned, 3> extent{1, 1, 1};
  for (unsigned& size : extent) {
    size = parse_integer(lexer);
    if (!lexer.accept(",")) break;
  }
  return extent;
}

Function parse_function(Lexer& lexer) {
  Function function;
  function.results = parse_parameters(lexer);
  function.name = lexer.next();
  function.parameters = parse_parameters(lexer);
  while (lexer.peek() != "{") {
    const std::string_view word = lexer.next();
    if (word == ";") return function;
    if (word == ".reqntid") function.required_block = parse_extent(lexer);
    if (word == ".maxntid") {
      const auto [x, y, z] = parse_extent(lexer);
      function.max_threads = x * y * z;
    }
  }
  function.body = lexer.rest();
  function.body_line = lexer.line();
  lexer.skip_braces();
  return function;
}

void parse_instruction_or_label(Lexer& lexer, Statement& statement) {
  if (lexer.accept("@")) statement.guard = parse_operand(lexer);
  statement.name = lexer.next();
  if (lexer.accept(":")) {
    statement.kind = lexer.accept(".branchtargets") ? Statement::kBranchTargets : Statement::kLabel;
    if (statement.kind == Statement::kLabel) return;
  }
  statement.operands = parse_operands(lexer, ";");
}

}  // namespace

std::optional<Type> type_named(std::string_view name) {
  static constexpr std::pair<std::string_view, Type> kTypes[] = {
      {"b8", {Type::kBits, 1}},        {"b16", {Type::kBits, 2}},       {"b32", {Type::kBits, 4}},
      {"b64", {Type::kBits, 8}},       {"u8", {Type::kUnsigned, 1}},    {"u16", {Type::kUnsigned, 2}},
      {"u32", {Type::kUnsigned, 4}},   {"u64", {Type::kUnsigned, 8}},   {"s8", {Type::kSigned, 1}},
      {"s16", {Type::kSigned, 2}},     {"s32", {Type::kSigned, 4}},     {"s64", {Type::kSigned, 8}},
      {"f32", {Type::kFloat, 4}},      {"f64", {Type::kFloat, 8}},      {"f16", {Type::kHalf, 2}},
      {"f16x2", {Type::kHalf, 4}},     {"bf16", {Type::kBrainHalf, 2}}, {"bf16x2", {Type::kBrainHalf, 4}},
      {"pred", {Type::kPredicate, 4}},
  };
  for (const auto& [known, type] : kTypes) {
    if (known == name) return type;
  }
  return std::nullopt;
}

uint64_t literal_bits(const Operand& number, Type type) {
  const std::string text(number.text);
  const int prefix = text.size() > 2 && text[0] == '0' ? std::tolower(text[1]) : 0;
  double real = 0;
  if (prefix == 'f' || prefix == 'd') {
    const uint64_t bits = std::strtoull(text.c_str() + 2, nullptr, 16);
    if (!number.negated && (prefix == 'd') == (type.bytes == 8)) return bits;  // keeps a NaN's payload
    real = prefix == 'd' ? std::bit_cast<double>(bits) : std::bit_cast<float>(static_cast<uint32_t>(bits));
  } else if (type.kind == Type::kFloat || text.find('.') != std::string::npos) {
    real = std::strtod(text.c_str(), nullptr);
  } else {
    const uint64_t value = std::strtoull(text.c_str() + (prefix == 'b' ? 2 : 0), nullptr, prefix == 'b' ? 2 : 0);
    if (type.kind == Type::kPredicate) return value != 0 ? 1 : 0;
    return (number.negated ? 0 - value : value) + number.offset;
  }
  if (number.negated) real = -real;
  return type.bytes == 8 ? std::bit_cast<uint64_t>(real) : std::bit_cast<uint32_t>(static_cast<float>(real));
}

Module parse_module(std::string_view text) {
  Module module;
  for (Lexer lexer(text, 1); !lexer.peek().empty();) {
    const int line = lexer.line();
    if (is_space(lexer.peek())) {
      for (const Variable& variable : parse_declaration(lexer)) module.variables[variable.name] = variable;
      continue;
    }
    const std::string_view word = lexer.next();
    if (word == ".entry" || word == ".func") {
      const Function function = parse_function(lexer);
      if (!function.body.empty()) module.functions[function.name] = function;
    } else if (word == ".file") {
      const auto index = static_cast<int>(parse_integer(lexer));
      const std::string_view quoted = lexer.next();
      module.source_files[index] = quoted.substr(1, quoted.size() - 2);
      lexer.skip_line(line);
    } else if (word == ".section") {
      while (lexer.peek() != "{") lexer.next();
      lexer.skip_braces();
    } else if (word == ".version" || word == ".target" || word == ".address_size" || word == ".pragma") {
      lexer.skip_line(line);
    } else if (word != ".visible" && word != ".extern" && word != ".weak") {
      fail("PTX line {}: unknown directive {}", line, word);
    }
  }
  return module;
}

std::vector<Statement> parse_body(const Function& function) {
  std::vector<Statement> statements;
  Lexer lexer(function.body, function.body_line);
  Origin origin;
  for (int depth = 0; depth > 0 || statements.empty();) {
    origin.line = lexer.line();
    origin.text = lexer.rest().substr(0, lexer.rest().find_first_of(";\n"));
    if (lexer.accept(".loc")) {
      origin.source_file = static_cast<int>(parse_integer(lexer));
      origin.source_line = static_cast<int>(parse_integer(lexer));
      lexer.skip_line(origin.line);
      continue;
    }
    if (lexer.accept(".pragma")) {
      parse_operands(lexer, ";");
      continue;
    }
    Statement& statement = statements.emplace_back();
    statement.origin = origin;
    if (lexer.accept("{")) {
      statement.kind = Statement::kOpenScope;
      ++depth;
    } else if (lexer.accept("}")) {
      statement.kind = Statement::kCloseScope;
      --depth;
    } else if (is_space(lexer.peek())) {
      statement.kind = Statement::kDeclaration;
      statement.variables = parse_declaration(lexer);
    } else if (lexer.accept(";")) {
      statements.pop_back();
    } else {
      parse_instruction_or_label(lexer, statement);
    }
  }
  return statements;
}

}  // namespace gpusim
