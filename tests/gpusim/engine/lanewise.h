// Turns a function of one lane's values into a handler for a whole warp.
#pragma once

#include <type_traits>
#include <utility>

#include "engine/warp.h"

namespace gpusim {

// How a register holds a T.
template <class T>
using Stored = std::conditional_t<(sizeof(T) < 4), uint32_t, T>;

template <class T>
constexpr Type kTypeOf{std::is_same_v<T, bool>       ? Type::kPredicate
                       : std::is_floating_point_v<T> ? Type::kFloat
                                                     : Type::kBits,
                       sizeof(T)};

template <class F, class Signature = decltype(&F::operator())>
struct Lanewise;

// F is a lambda without captures. It runs on inactive lanes too, so that the loop vectorises: it must not trap.
template <class F, class Result, class... Args>
struct Lanewise<F, Result (F::*)(Args...) const> {
  static constexpr Type kResult = kTypeOf<Result>;
  static constexpr std::array<Type, sizeof...(Args)> kArguments{kTypeOf<Args>...};

  static void run(Warp& warp, const Instruction& instruction, LaneMask mask) {
    apply(warp, instruction, mask, std::index_sequence_for<Args...>());
  }

 private:
  template <size_t... kIndex>
  static void apply(Warp& warp, const Instruction& instruction, LaneMask mask, std::index_sequence<kIndex...>) {
    const void* const sources[] = {warp.lanes<Stored<Args>>(instruction.operand[kIndex + 1])...};
    alignas(64) Stored<Result> results[kWarpSize];
    for (int lane = 0; lane < kWarpSize; ++lane) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): an s8 result is sign-extended
      results[lane] = F()(static_cast<Args>(static_cast<const Stored<Args>*>(sources[kIndex])[lane])...);
    }
    warp.write(instruction.operand[0], results, mask);
  }
};

}  // namespace gpusim
