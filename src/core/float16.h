#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace bert {

inline float from_bfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline float from_float16(uint16_t bits) {
  const int exponent = (bits >> 10) & 0x1F;
  const int fraction = bits & 0x3FF;
  float magnitude = 0;
  if (exponent == 0x1F) {
    magnitude = fraction == 0 ? std::numeric_limits<float>::infinity() : std::numeric_limits<float>::quiet_NaN();
  } else if (exponent == 0) {
    magnitude = std::ldexp(static_cast<float>(fraction), -24);
  } else {
    magnitude = std::bit_cast<float>(static_cast<uint32_t>((exponent + 112) << 23 | fraction << 13));
  }
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

}  // namespace bert
