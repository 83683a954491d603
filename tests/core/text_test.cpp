#include "core/text.h"

#include <gtest/gtest.h>

namespace bert {
namespace {

TEST(Text, IsShortenedBetweenCharacters) {
  EXPECT_EQ(shortened("a東京", 3), "a");
  EXPECT_EQ(shortened("a東京", 4), "a東");
  EXPECT_EQ(shortened("a東京", 100), "a東京");
}

}  // namespace
}  // namespace bert
