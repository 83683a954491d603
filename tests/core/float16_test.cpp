#include "core/float16.h"

#include <gtest/gtest.h>

namespace bert {
namespace {

TEST(Float16, EveryNumberSurvivesARoundTrip) {
  for (int bits = 0; bits < 1 << 16; ++bits) {
    EXPECT_EQ(to_float16(from_float16(bits)), std::isnan(from_float16(bits)) ? 0x7FFF : bits);
    EXPECT_EQ(to_bfloat16(from_bfloat16(bits)), std::isnan(from_bfloat16(bits)) ? 0x7FFF : bits);
  }
}

TEST(Float16, RoundsToNearestEven) {
  EXPECT_EQ(from_float16(to_float16(2049)), 2048);
  EXPECT_EQ(from_float16(to_float16(2051)), 2052);
  EXPECT_EQ(from_float16(to_float16(65519)), 65504);
  EXPECT_EQ(from_float16(to_float16(-65520)), -INFINITY);
  EXPECT_EQ(from_float16(to_float16(0x1p-25F)), 0);
  EXPECT_EQ(from_bfloat16(to_bfloat16(257)), 256);
  EXPECT_EQ(from_bfloat16(to_bfloat16(259)), 260);
}

}  // namespace
}  // namespace bert
