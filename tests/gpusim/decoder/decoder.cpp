// The walk over a kernel's statements: scopes, declarations, labels and calls.
#include "decoder/decoder.h"

#include "machine/report.h"

namespace gpusim {
namespace {

constexpr size_t kMaxCallDepth = 16;

}  // namespace

Decoder::Decoder(const Module& module, const Function& function, const OpcodeTable& opcodes,
                 GlobalResolver resolve_global)
    : builder(module, function), opcodes_(opcodes), resolve_global_(std::move(resolve_global)) {}

Kernel Decoder::decode() {
  const Function& function = *builder.kernel.function;
  for (const Variable& parameter : function.parameters) {
    scopes_.declare(parameter.name, {Symbol::kMemory, builder.add_parameter(parameter), Space::kParam});
  }
  decode_body(function);
  emit_return();
  return builder.finish();
}

void Decoder::decode_body(const Function& function) {
  const std::vector<Statement> statements = parse_body(function);
  const Statement* caller = statement_;
  for (size_t i = 0; i < statements.size(); ++i) {
    statement_ = &statements[i];
    switch (statement_->kind) {
      case Statement::kOpenScope:
        scopes_.open();
        declare_labels(std::span(statements).subspan(i + 1));
        break;
      case Statement::kCloseScope:
        scopes_.close();
        break;
      case Statement::kDeclaration:
        for (const Variable& variable : statement_->variables) scopes_.declare(variable.name, allocate(variable));
        break;
      case Statement::kLabel:
        builder.place_label(symbol(statement_->name).value);
        break;
      case Statement::kBranchTargets:
        for (const Operand& target : statement_->operands) {
          builder.kernel.jump_tables[symbol(statement_->name).value].push_back(symbol(target.text).value);
        }
        break;
      case Statement::kInstruction:
        decode_instruction();
        break;
    }
  }
  statement_ = caller;
}

// Branches go forward too, so a scope's labels are declared when it opens.
void Decoder::declare_labels(std::span<const Statement> scope) {
  int depth = 0;
  for (const Statement& statement : scope) {
    if (statement.kind == Statement::kOpenScope) ++depth;
    if (statement.kind == Statement::kCloseScope && --depth < 0) return;
    if (depth != 0) continue;
    if (statement.kind == Statement::kLabel) scopes_.declare(statement.name, {Symbol::kLabel, builder.new_label()});
    if (statement.kind == Statement::kBranchTargets) {
      scopes_.declare(statement.name, {Symbol::kJumpTable, builder.kernel.jump_tables.size()});
      builder.kernel.jump_tables.emplace_back();
    }
  }
}

Symbol Decoder::allocate(const Variable& variable) {
  if (variable.space == ".reg") {
    const Reg first = builder.new_registers(std::max(variable.range, 1U), variable.type.bytes == 8);
    return {Symbol::kRegister, first, Space::kGeneric, variable.range, variable.type.kind == Type::kPredicate};
  }
  if (variable.space == ".shared") {
    if (variable.size == 0) return {Symbol::kDynamicShared, builder.dynamic_shared(variable.alignment), Space::kShared};
    return {Symbol::kMemory, builder.add_static_shared(variable), Space::kShared};
  }
  // The arguments of a call live in local memory.
  if (variable.space == ".local" || variable.space == ".param") {
    return {Symbol::kMemory, builder.add_local(variable), Space::kLocal};
  }
  return {Symbol::kMemory, resolve_global_(variable), Space::kGlobal};
}

Symbol Decoder::symbol(std::string_view name) {
  if (const auto known = scopes_.find(name)) return *known;
  if (const Reg special = builder.special(name); special != kNoReg) return {Symbol::kRegister, special};
  const auto& variables = builder.kernel.module->variables;
  const auto variable = variables.find(name);
  if (variable == variables.end()) reject(fmt::format("unknown name {}", name));
  const Symbol allocated = allocate(variable->second);
  scopes_.declare_outermost(name, allocated);
  return allocated;
}

void Decoder::decode_instruction() {
  builder.kernel.origins.push_back(statement_->origin);
  std::string_view rest = statement_->name;
  const std::string_view opcode = rest.substr(0, rest.find('.'));
  modifiers_.clear();
  for (rest.remove_prefix(opcode.size()); !rest.empty(); rest.remove_prefix(modifiers_.back().size() + 1)) {
    modifiers_.push_back(rest.substr(1, rest.find('.', 1) - 1));
  }
  if (statement_->guard) {
    guard_ = destination(*statement_->guard);
    guard_negated_ = statement_->guard->negated;
  }

  const std::optional<Type> type = modifiers_.empty() ? std::nullopt : type_named(modifiers_.back());
  const bool on_floats = type && (type->kind == Type::kFloat || type->is_16_bit_float());
  const auto& table = on_floats && opcodes_.for_floats.contains(opcode) ? opcodes_.for_floats : opcodes_.general;
  const auto entry = table.find(opcode);
  if (entry == table.end()) reject();
  entry->second(*this);
  if (!modifiers_.empty()) reject(fmt::format("unknown instruction: .{} is not understood here", modifiers_.front()));
  guard_ = kNoReg;
}

// Decoding the callee in place spares the engine a call stack. The price is that recursion is refused.
void Decoder::inline_call(const Function& callee, std::span<const Operand> results,
                          std::span<const Operand> arguments) {
  if (return_labels_.size() == kMaxCallDepth) reject("recursive calls are not simulated");
  if (results.size() != callee.results.size() || arguments.size() != callee.parameters.size()) reject();
  const uint32_t end = builder.new_label();
  if (guard_ != kNoReg) {
    Instruction& skip = emit(nullptr, {}, {});
    skip.flow = Flow::kBranch;
    skip.immediate = end;
    skip.guard_negated = !guard_negated_;
    guard_ = kNoReg;
  }
  scopes_.open();
  for (size_t i = 0; i < results.size(); ++i) scopes_.declare(callee.results[i].name, symbol(results[i].text));
  for (size_t i = 0; i < arguments.size(); ++i) scopes_.declare(callee.parameters[i].name, symbol(arguments[i].text));
  return_labels_.push_back(end);
  decode_body(callee);
  return_labels_.pop_back();
  scopes_.close();
  builder.place_label(end);
}

void Decoder::emit_return() {
  Instruction& instruction = emit(nullptr, {}, {});
  instruction.flow = return_labels_.empty() ? Flow::kExit : Flow::kBranch;
  if (!return_labels_.empty()) instruction.immediate = return_labels_.back();
}

void Decoder::reject(std::string_view why) const {
  fail("{}\n  kernel {}\n  {}", why, kernel_name(builder.kernel), describe_origin(builder.kernel, statement_->origin));
}

}  // namespace gpusim
