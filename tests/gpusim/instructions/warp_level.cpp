// Shuffles, votes and reductions across a warp. The last operand of each is its member mask.
#include <algorithm>

#include "instructions/opcodes.h"

namespace gpusim {
namespace {

enum class Shuffle { kUp, kDown, kButterfly, kIndex };

// A lane that takes no part gives an undefined value. Code may rightly discard that, so it is a NaN and not a fault.
constexpr uint32_t kUndefined = UINT32_MAX;

// Operands: the value and in-range results, the value, the lane or distance, the segment and clamp, the members.
template <Shuffle kMode>
void shuffle(Warp& warp, const Instruction& instruction, LaneMask mask) {
  const auto operand = [&](int index) { return warp.lanes<uint32_t>(instruction.operand[index]); };
  const uint32_t *values = operand(2), *steps = operand(3), *controls = operand(4), *members = operand(5);
  alignas(64) uint32_t sources[kWarpSize];
  alignas(64) uint32_t in_range[kWarpSize];
  alignas(64) uint32_t results[kWarpSize];
  // The gather has a loop of its own, so that the others vectorise.
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const int step = static_cast<int>(steps[lane] & 31);
    const int segment = static_cast<int>(controls[lane] >> 8 & 31);
    const int bound = (lane & segment) | (static_cast<int>(controls[lane] & 31) & ~segment);
    int from = (lane & segment) | (step & ~segment);
    if (kMode == Shuffle::kUp) from = lane - step;
    if (kMode == Shuffle::kDown) from = lane + step;
    if (kMode == Shuffle::kButterfly) from = lane ^ step;
    in_range[lane] = kMode == Shuffle::kUp ? from >= bound : from <= bound;
    sources[lane] = in_range[lane] != 0 ? from : lane;
  }
  for (int lane = 0; lane < kWarpSize; ++lane) results[lane] = values[sources[lane]];
  for (int lane = 0; lane < kWarpSize; ++lane) {
    results[lane] = ((mask & members[lane]) >> sources[lane] & 1) != 0 ? results[lane] : kUndefined;
  }
  warp.write(instruction.operand[0], results, mask);
  warp.write(instruction.operand[1], in_range, mask);
}

void emit_collective(Decoder& d, Handler handler, const std::vector<Reg>& results, const std::vector<Reg>& sources) {
  if (handler == nullptr || !d.take("sync")) d.reject();
  d.emit(handler, results, sources).flow = Flow::kCollective;
}

void decode_shfl(Decoder& d) {
  d.take_type();
  Handler handler = nullptr;
  if (d.take("up")) handler = shuffle<Shuffle::kUp>;
  if (d.take("down")) handler = shuffle<Shuffle::kDown>;
  if (d.take("bfly")) handler = shuffle<Shuffle::kButterfly>;
  if (d.take("idx")) handler = shuffle<Shuffle::kIndex>;
  const Reg in_range = d.parts(0).size() == 2 ? d.destination(d.parts(0)[1]) : d.builder.temporary(false);
  emit_collective(d, handler, {d.destination(d.parts(0)[0]), in_range},
                  {d.source(1, kWord), d.source(2, kWord), d.source(3, kWord), d.source(4, kWord)});
}

template <class Tally>
Handler vote(Tally /*tally*/) {
  return [](Warp& warp, const Instruction& instruction, LaneMask mask) {
    const LaneMask ayes = warp.true_lanes(instruction.operand[1]);
    alignas(64) uint32_t results[kWarpSize];
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const LaneMask voters = mask & warp.lanes<uint32_t>(instruction.operand[2])[lane];
      results[lane] = Tally()(ayes & voters, voters);
    }
    warp.write(instruction.operand[0], results, mask);
  };
}

void decode_vote(Decoder& d) {
  d.take_type();
  Handler handler = nullptr;
  if (d.take("ballot")) handler = vote([](LaneMask ayes, LaneMask) { return ayes; });
  if (d.take("all")) handler = vote([](LaneMask ayes, LaneMask voters) { return ayes == voters; });
  if (d.take("any")) handler = vote([](LaneMask ayes, LaneMask) { return ayes != 0; });
  if (d.take("uni")) handler = vote([](LaneMask ayes, LaneMask voters) { return ayes == 0 || ayes == voters; });
  emit_collective(d, handler, {d.destination(d.operand(0))}, {d.source(1, kPredicate), d.source(2, kWord)});
}

template <class T, class Combine>
Handler reduction(Combine /*combine*/) {
  return [](Warp& warp, const Instruction& instruction, LaneMask mask) {
    const T* values = warp.lanes<T>(instruction.operand[1]);
    alignas(64) T results[kWarpSize] = {};
    for_each_lane(mask, [&](int lane) {
      const LaneMask others = mask & warp.lanes<uint32_t>(instruction.operand[2])[lane] & ~(1U << lane);
      results[lane] = values[lane];
      for_each_lane(others, [&](int other) { results[lane] = Combine()(results[lane], values[other]); });
    });
    warp.write(instruction.operand[0], results, mask);
  };
}

template <class T>
Handler take_reduction(Decoder& d) {
  if (d.take("add")) return reduction<T>(std::plus<T>());
  if (d.take("min")) return reduction<T>([](T a, T b) { return std::min(a, b); });
  if (d.take("max")) return reduction<T>([](T a, T b) { return std::max(a, b); });
  if (d.take("and")) return reduction<T>(std::bit_and<T>());
  if (d.take("or")) return reduction<T>(std::bit_or<T>());
  return d.take("xor") ? reduction<T>(std::bit_xor<T>()) : nullptr;
}

void decode_redux(Decoder& d) {
  const Type type = d.take_type();
  if (!type.is_integer()) d.reject();
  const Handler handler = type.kind == Type::kSigned ? take_reduction<int32_t>(d) : take_reduction<uint32_t>(d);
  emit_collective(d, handler, {d.destination(d.operand(0))}, {d.source(1, kWord), d.source(2, kWord)});
}

void active_mask(Warp& warp, const Instruction& instruction, LaneMask mask) {
  warp.fill(instruction.operand[0], mask, mask);
}

void decode_activemask(Decoder& d) {
  d.take_type();
  d.emit(active_mask, {d.destination(d.operand(0))}, {});
}

}  // namespace

void add_warp_opcodes(OpcodeTable& table) {
  table.general.insert(
      {{"shfl", decode_shfl}, {"vote", decode_vote}, {"redux", decode_redux}, {"activemask", decode_activemask}});
}

}  // namespace gpusim
