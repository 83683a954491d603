#include "core/quantities.h"

#include <gmock/gmock.h>

#include "tests/support/scratch_folder.h"

namespace bert::testing {
namespace {

using ::testing::HasSubstr;

TEST(Quantities, ReadsDurationsAsPeopleAndSchedulersWriteThem) {
  const std::pair<const char*, double> cases[] = {{"90s", 90},         {"30m", 1800},         {" 6H ", 21600},
                                                  {"1.5h", 5400},      {"1h 30m", 5400},      {"2d", 172800},
                                                  {"05:30:00", 19800}, {"168:00:00", 604800}, {"1-00:00:09", 86409}};
  for (const auto& [text, seconds] : cases) EXPECT_EQ(parse_duration(text, "x"), seconds) << text;
}

// A bare number is seconds to PBS and minutes to Slurm, and 05:30 may be hours or minutes.
TEST(Quantities, RefusesDurationsThatAreAmbiguousOrNone) {
  for (const char* text : {"", "90", "05:30", "0s", "-5m", "6x", "h", "30m 1h", "1e9s", "nan"}) {
    EXPECT_THAT(refusal_of([&] { parse_duration(text, "--time-limit"); }), HasSubstr("--time-limit is '")) << text;
  }
}

TEST(Quantities, ReadsCountsInPowersOfAThousand) {
  const std::pair<const char*, int64_t> cases[] = {
      {"512K", 512'000}, {"4.1m", 4'100'000}, {"50 B", 50'000'000'000}, {"1.719T", 1'719'000'000'000}};
  for (const auto& [text, count] : cases) EXPECT_EQ(parse_count(text, "x"), count) << text;
  for (const char* text : {"B", "50G", "50BB", "1,7T", "-1K", "1.0005K", "99999T"}) {
    EXPECT_THAT(refusal_of([&] { parse_count(text, "tokens"); }), HasSubstr("50B or 1.7T")) << text;
  }
}

TEST(Quantities, ReadsSizes) {
  for (const char* text : {"40G", "40g", "40 GB", "40GiB", "40960M"}) {
    EXPECT_EQ(parse_bytes(text, "x"), int64_t{40} << 30) << text;
  }
  for (const char* text : {"", "40", "G", "0G", "40Gx", "9999999T"}) {
    EXPECT_THAT(refusal_of([&] { parse_bytes(text, "--gpu-memory"); }), HasSubstr("like 40G")) << text;
  }
}

}  // namespace
}  // namespace bert::testing
