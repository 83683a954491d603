// Checks one PTX instruction, or one expression, against host arithmetic on awkward and random inputs.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <random>

#include "selftest/support.h"

// Short names keep each case on a line. The letter is the type's constraint in inline assembly.
using H = uint16_t;
using R = uint32_t;
using L = uint64_t;
using F = float;
using D = double;
#define CONSTRAINT_H "h"
#define CONSTRAINT_R "r"
#define CONSTRAINT_L "l"
#define CONSTRAINT_F "f"
#define CONSTRAINT_D "d"

template <class T>
std::vector<T> awkward_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values{0, 1, 2, 3, 7, 31, 32, 33, 64, 200, Limits::max()};
  if constexpr (std::is_integral_v<T>) {
    values.insert(values.end(), {T(Limits::max() / 2), T(0x3c00), T(0x7bff), T(0x7c00), T(0x3f80), T(0x1000001)});
  } else {
    values.insert(values.end(),
                  {T(0.5), T(2.5), T(0.1), T(65519), T(65520), T(3e-8), T(3e9), T(1 + 0x1p-8), T(1 + 0x1p-11),
                   Limits::min(), Limits::denorm_min(), Limits::infinity(), Limits::quiet_NaN()});
  }
  for (size_t i = 0, count = values.size(); i < count; ++i)
    values.push_back(std::is_integral_v<T> ? T(Limits::max() - values[i]) : T(-values[i]));
  return values;
}

// Triples: every pair of awkward values with a third, then random ones.
template <class T>
std::vector<T> make_inputs() {
  std::mt19937_64 random(1);
  const std::vector<T> awkward = awkward_values<T>();
  std::vector<T> inputs;
  for (const T a : awkward) {
    for (const T b : awkward) inputs.insert(inputs.end(), {a, b, awkward[random() % awkward.size()]});
  }
  for (int i = 0; i < 3 * 4000; ++i) {
    const auto bits = static_cast<int64_t>(random());
    inputs.push_back(std::is_integral_v<T> ? T(bits >> (i % 2 * random() % 60))
                                           : T(std::ldexp(double(bits), -85 + int(random() % 42))));
  }
  return inputs;
}

template <class Case, class Out, class In>
__global__ void apply_case(const In* in, Out* out, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = Case::device(in[3 * i], in[3 * i + 1], in[3 * i + 2]);
}

// With no ulps allowed, even the sign of a zero must match.
template <class T>
bool agrees(T got, T want, int ulps) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(want)) return std::isnan(got);
    const T ulp = std::max(std::fabs(want) * std::numeric_limits<T>::epsilon(), std::numeric_limits<T>::denorm_min());
    if (ulps > 0 && std::isfinite(want)) return std::fabs(got - want) <= ulps * ulp;
  }
  return std::memcmp(&got, &want, sizeof(T)) == 0;  // NOLINT(bugprone-suspicious-memory-comparison): the bits count
}

template <class Out, class In>
void check_case(void (*kernel)(const In*, Out*, int), Out (*host)(In, In, In), int ulps, int major) {
  if (card_major() < major) GTEST_SKIP() << "needs a newer card";
  const std::vector<In> inputs = make_inputs<In>();
  const int count = inputs.size() / 3;
  const DeviceArray<In> in(inputs);
  const DeviceArray<Out> out(count);
  kernel<<<count / 96 + 1, 96>>>(in.get(), out.get(), count);
  const std::vector<Out> results = out.read();
  for (int i = 0; i < count; ++i) {
    const In a = inputs[3 * i], b = inputs[3 * i + 1], c = inputs[3 * i + 2];
    const Out want = host(a, b, c);
    ASSERT_TRUE(agrees(results[i], want, ulps))
        << "inputs " << a << ", " << b << ", " << c << " gave " << results[i] << ", not " << want;
  }
}

#ifdef __CUDA_ARCH__
constexpr int kCompiledMajor = __CUDA_ARCH__ / 100;
#else
constexpr int kCompiledMajor = 0;
#endif

// NOLINTBEGIN(bugprone-macro-parentheses): a statement cannot be put in parentheses
// `statement` sets d from a, b and c on the device, and `expected` is a host expression of the same three.
#define CASE(name, major, ulps, Out, In, statement, expected)                                                 \
  struct name##Case {                                                                                         \
    static __device__ Out device(In a, In b, In c) {                                                          \
      Out d = 0;                                                                                              \
      if constexpr (kCompiledMajor >= major) statement;                                                       \
      return d;                                                                                               \
    }                                                                                                         \
    static Out host([[maybe_unused]] In a, [[maybe_unused]] In b, [[maybe_unused]] In c) { return expected; } \
  };                                                                                                          \
  TEST(Instruction, name) { check_case(apply_case<name##Case, Out, In>, name##Case::host, ulps, major); }
// NOLINTEND(bugprone-macro-parentheses)

// In the text, %0 is the result and %1 to %3 are a, b and c.
#define PTX_CASE(name, major, ulps, Out, In, text, expected)              \
  CASE(name, major, ulps, Out, In,                                        \
       asm("{" text ";}"                                                  \
           : "=" CONSTRAINT_##Out(d)                                      \
           : CONSTRAINT_##In(a), CONSTRAINT_##In(b), CONSTRAINT_##In(c)), \
       expected)
#define PTX(name, Out, In, text, expected) PTX_CASE(name, 7, 0, Out, In, text, expected)
#define PTX_SM80(name, Out, In, text, expected) PTX_CASE(name, 8, 0, Out, In, text, expected)
