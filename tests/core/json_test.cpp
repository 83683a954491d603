// The limit on the depth of JSON.
#include "core/json.h"

#include <gtest/gtest.h>

namespace bert {
namespace {

std::string nested_lists(size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); }

TEST(JsonDepth, IsLimitedWithoutAThrow) {
  EXPECT_TRUE(try_parse_json(nested_lists(kMaxJsonDepth)).is_array());
  EXPECT_TRUE(try_parse_json(nested_lists(kMaxJsonDepth + 1)).is_discarded());
  EXPECT_TRUE(try_parse_json(R"({"a": )" + nested_lists(200'000) + R"(, "b": 1})").is_discarded());
  EXPECT_TRUE(try_parse_json("{").is_discarded());
}

TEST(JsonDepth, CountsNothingInStringsOrComments) {
  const std::string deep = nested_lists(1000);
  EXPECT_FALSE(is_nested_too_deep(R"(["\")" + deep + R"("])"));
  EXPECT_FALSE(is_nested_too_deep("[/*" + deep + "*/ //" + deep + "\n]"));
  EXPECT_TRUE(is_nested_too_deep(R"(["\\", )" + deep + "]"));
  EXPECT_TRUE(is_nested_too_deep("[/* \" */" + deep + "]"));
  EXPECT_TRUE(is_nested_too_deep("[// \"\n" + deep + "]"));
}

}  // namespace
}  // namespace bert
