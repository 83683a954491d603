// Loads, stores, atomics and address conversion.
#include <algorithm>
#include <cstring>

#include "engine/access.h"
#include "engine/block.h"
#include "instructions/opcodes.h"

namespace gpusim {
namespace {

template <class T>
T read_as(const uint8_t* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

// Operands: the destinations, then the base. An Element may be narrower than its register.
template <class Element, class Register>
void load(Warp& warp, const Instruction& instruction, LaneMask mask) {
  const int count = instruction.results;
  Access access(instruction.space, Action::kLoad, count * sizeof(Element), mask);
  access.set_addresses(warp, instruction.operand[count], instruction.immediate);
  perform(warp, instruction, access);
  for (int i = 0; i < count; ++i) {
    Register* values = warp.lanes<Register>(instruction.operand[i]);
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): ld.s8 sign-extends
    for_each_lane(mask, [&](int lane) { values[lane] = read_as<Element>(access.host[lane] + i * sizeof(Element)); });
  }
}

// A kernel parameter at a literal address is the same for all lanes, so it is fetched once.
template <class Element, class Register>
void load_parameter(Warp& warp, const Instruction& instruction, LaneMask mask) {
  const std::vector<uint8_t>& parameters = warp.block.launch.parameters;
  const uint64_t offset = warp.lanes<uint64_t>(instruction.operand[instruction.results])[0] + instruction.immediate;
  const size_t size = instruction.results * sizeof(Element);  // a power of two
  if ((offset & (size - 1)) != 0 || offset >= parameters.size() || offset + size > parameters.size()) {
    return load<Element, Register>(warp, instruction, mask);  // which reports the fault
  }
  for (int i = 0; i < instruction.results; ++i) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): ld.s8 sign-extends
    warp.fill<Register>(instruction.operand[i], read_as<Element>(&parameters[offset + i * sizeof(Element)]), mask);
  }
}

// Operands: the base, then the values.
template <class Element>
void store(Warp& warp, const Instruction& instruction, LaneMask mask) {
  const int count = instruction.operands - 1;
  Access access(instruction.space, Action::kStore, count * sizeof(Element), mask);
  access.set_addresses(warp, instruction.operand[0], instruction.immediate);
  for (int i = 0; i < count; ++i) {
    const auto* values = warp.lanes<Stored<Element>>(instruction.operand[i + 1]);
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const auto value = static_cast<Element>(values[lane]);
      std::memcpy(access.value[lane] + i * sizeof(Element), &value, sizeof(Element));
    }
  }
  perform(warp, instruction, access);
}

void place(Instruction& instruction, const Address& address) {
  instruction.space = address.space;
  instruction.immediate = address.offset;
}

// Takes what says how to cache or order an access. Returns whether other blocks may be using the same bytes.
bool take_qualifiers(Decoder& d) {
  d.take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  d.take("nc");
  d.take("weak");
  d.drop_prefixed("L1::");
  d.drop_prefixed("L2::");
  d.take_any({"cta", "gpu", "sys"});
  return !d.take_any({"volatile", "relaxed", "acquire", "release", "acq_rel"}).empty();
}

Type take_element_type(Decoder& d, size_t parts) {
  const size_t count = d.take("v2") ? 2 : d.take("v4") ? 4 : 1;
  const Type type = d.take_type();
  if (parts != count || count * type.bytes > 16) d.reject();
  return type;
}

void decode_ld(Decoder& d) {
  Type type = take_element_type(d, d.parts(0).size());
  if (!type.is_integer()) type.kind = Type::kBits;
  const bool is_volatile = take_qualifiers(d);
  const Address address = d.address(1, d.take_space());
  std::vector<Reg> results;
  bool wide = type.bytes == 8;
  for (const Operand& part : d.parts(0)) {
    results.push_back(d.destination(part));
    if (part.text != "_") wide = d.builder.is_wide(results.back());
  }
  const bool parameter = address.space == Space::kParam && address.uniform;
  const Handler handler = with_integer_or_byte(d, type, [&]<class T>(T) -> Handler {
    if (wide) return parameter ? load_parameter<T, uint64_t> : load<T, uint64_t>;
    if constexpr (sizeof(T) < 8) return parameter ? load_parameter<T, uint32_t> : load<T, uint32_t>;
    d.reject();
  });
  place(d.emit(handler, results, {address.base}), address);
  d.last_instruction().is_volatile = is_volatile;
}

void decode_st(Decoder& d) {
  const Type type = take_element_type(d, d.parts(1).size());
  const bool is_volatile = take_qualifiers(d);
  const Address address = d.address(0, d.take_space());
  std::vector<Reg> sources{address.base};
  for (const Operand& part : d.parts(1)) sources.push_back(d.source(part, type));
  const Handler handler =
      type.bytes == 1 ? store<uint8_t> : with_unsigned(d, type, []<class T>(T) -> Handler { return store<T>; });
  place(d.emit(handler, {}, sources), address);
  d.last_instruction().is_volatile = is_volatile;
}

// Operands: the old value, the base, and two arguments.
template <class T, class Update>
void atomic(Warp& warp, const Instruction& instruction, LaneMask mask) {
  Access access(instruction.space, Action::kAtomic, sizeof(T), mask);
  access.set_addresses(warp, instruction.operand[1], instruction.immediate);
  perform(warp, instruction, access);
  const auto lanes = [&](int index) { return warp.lanes<Stored<T>>(instruction.operand[index]); };
  for_each_lane(mask, [&](int lane) {
    const T old = read_as<T>(access.host[lane]);
    const T updated = Update()(old, static_cast<T>(lanes(2)[lane]), static_cast<T>(lanes(3)[lane]));
    std::memcpy(access.host[lane], &updated, sizeof(T));
    lanes(0)[lane] = old;
  });
}

template <class T>
Handler take_atomic_operation(Decoder& d) {
  const auto handler = []<class Update>(Update) -> Handler { return atomic<T, Update>; };
  if (d.take("add")) return handler([](T old, T b, T) -> T { return old + b; });
  if constexpr (std::is_integral_v<T>) {
    if (d.take("min")) return handler([](T old, T b, T) { return std::min(old, b); });
    if (d.take("max")) return handler([](T old, T b, T) { return std::max(old, b); });
  }
  if constexpr (std::is_unsigned_v<T>) {
    if (d.take("and")) return handler([](T old, T b, T) -> T { return old & b; });
    if (d.take("or")) return handler([](T old, T b, T) -> T { return old | b; });
    if (d.take("xor")) return handler([](T old, T b, T) -> T { return old ^ b; });
    if (d.take("exch")) return handler([](T, T b, T) { return b; });
    if (d.take("cas")) return handler([](T old, T b, T c) { return old == b ? c : old; });
    if (d.take("inc")) return handler([](T old, T b, T) -> T { return old >= b ? 0 : old + 1; });
    if (d.take("dec")) return handler([](T old, T b, T) -> T { return old == 0 || old > b ? b : old - 1; });
  }
  d.reject();
}

// `first` is the index of the address: atom has a destination before it, and red has none.
void decode_atomic(Decoder& d, size_t first) {
  const Type type = d.take_type();
  take_qualifiers(d);
  const auto pick = [&]<class T>(T) { return take_atomic_operation<T>(d); };
  const Handler handler = type.is_integer() ? with_integer(d, type, pick) : with_float(d, type, pick);
  const Address address = d.address(first, d.take_space());
  const Reg b = d.source(first + 1, type);
  const Reg c = d.operand_count() > first + 2 ? d.source(first + 2, type) : b;
  const Reg old = d.builder.temporary(type.bytes == 8);
  place(d.emit(handler, {old}, {address.base, b, c}), address);
  if (first == 1) d.set_result(d.operand(0), old);
}

void decode_cvta(Decoder& d) {
  const bool to_space = d.take("to");
  const uint64_t window = window_of(d.take_space());
  if (d.take_type().bytes != 8) d.reject();
  d.set_result(d.operand(0), add_offset(d, d.source(1, kDoubleWord), to_space ? 0 - window : window));
}

// A hint, which may point anywhere.
void decode_prefetch(Decoder& d) {
  d.take_space();
  d.take_any({"L1", "L2"});
  take_qualifiers(d);
}

void decode_fence(Decoder& d) {
  d.take_any({"sc", "acq_rel"});
  if (d.take("cta")) return;
  if (d.take_any({"gl", "gpu", "sys"}).empty()) d.reject();
  d.emit([](Warp& warp, const Instruction&, LaneMask) { warp.block.launch_has_fenced = true; }, {}, {});
}

}  // namespace

Reg add_offset(Decoder& d, Reg base, uint64_t offset) {
  if (offset == 0) return base;
  return d.compute([](uint64_t a, uint64_t b) { return a + b; }, base, d.builder.constant(offset, true));
}

void add_memory_opcodes(OpcodeTable& table) {
  table.general.insert({{"ld", decode_ld},
                        {"ldu", decode_ld},
                        {"st", decode_st},
                        {"atom", [](Decoder& d) { decode_atomic(d, 1); }},
                        {"red", [](Decoder& d) { decode_atomic(d, 0); }},
                        {"cvta", decode_cvta},
                        {"prefetch", decode_prefetch},
                        {"membar", decode_fence},
                        {"fence", decode_fence}});
}

}  // namespace gpusim
