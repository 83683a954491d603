#include "cluster/message.h"

#include <gtest/gtest.h>

#include <map>
#include <vector>

#include "core/files.h"

namespace bert {
namespace {

struct Letter {
  std::string text;
  std::optional<int64_t> number;
  std::vector<double> values;

  bool operator==(const Letter&) const = default;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Letter, text, number, values)

template <class Value>
void expect_to_arrive(const Value& value) {
  EXPECT_EQ(from_message<Value>(to_message(value)), value);
}

TEST(Message, CarriesPlainValuesListsAndStructs) {
  expect_to_arrive(0.1);
  expect_to_arrive(std::vector<int32_t>{1, -2, 3});
  expect_to_arrive(std::string());
  expect_to_arrive(std::map<std::string, std::string>{{"a", ""}, {"b", "c"}});
  expect_to_arrive(std::vector<Letter>{{"a", INT64_MAX, {0.1, 1e-300}}, {}});
}

// A file's name need not be UTF-8, and may hold any separator that a format could choose.
TEST(Message, CarriesAnyBytesInText) {
  expect_to_arrive(std::vector<Path>{"caf\xE9", "a b\nc"});
  expect_to_arrive(Letter{std::string("a\0\xFF", 3)});
}

}  // namespace
}  // namespace bert
