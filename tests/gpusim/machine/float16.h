// The two 16-bit float formats. Conversions round to nearest even, and have no branches so that loops vectorise.
#pragma once

#include <bit>
#include <cstdint>

namespace gpusim {

constexpr uint16_t kNan16 = 0x7fff;  // what the hardware produces in both formats

struct BFloat16 {
  static constexpr int kFractionBits = 7;
  static constexpr int kMinExponent = -126;
  static constexpr uint16_t kLargest = 0x7f7f;

  static float widen(uint32_t bits) { return std::bit_cast<float>(bits << 16); }

  static uint32_t narrow(float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return (bits & 0x7fffffff) > 0x7f800000 ? kNan16 : rounded;
  }
};

struct Float16 {
  static constexpr int kFractionBits = 10;
  static constexpr int kMinExponent = -14;
  static constexpr uint16_t kLargest = 0x7bff;
  static constexpr uint32_t kRebias = (127 - 15) << 23;

  static float widen(uint32_t bits) {
    const uint32_t magnitude = bits & 0x7fff;
    const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
    const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 2 * kRebias : kRebias);
    return std::bit_cast<float>((magnitude < 0x400 ? subnormal : normal) | (bits & 0x8000) << 16);
  }

  static uint32_t narrow(float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = bits & 0x7fffffff;
    // Floats near 0.5 are 2^-24 apart, as subnormal halves are, so the addition does the rounding.
    const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000;
    const uint32_t normal = (magnitude - kRebias + 0xfff + (magnitude >> 13 & 1)) >> 13;
    const uint32_t finite = magnitude < 0x38800000 ? subnormal : normal;
    const uint32_t result = (finite < 0x7c00 ? finite : 0x7c00) | (bits >> 16 & 0x8000);
    return magnitude > 0x7f800000 ? kNan16 : result;
  }
};

}  // namespace gpusim
