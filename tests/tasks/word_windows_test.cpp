#include "tasks/tagging/word_windows.h"

#include <gmock/gmock.h>

#include <random>

namespace bert {
namespace {

TEST(WordWindows, ASentenceThatFitsIsOne) {
  EXPECT_THAT(cut_word_windows(std::vector<int64_t>{0, 2, 3, 6}, 6), ::testing::ElementsAre(WordWindow{0, 0, 3, 3}));
  EXPECT_THAT(cut_word_windows(std::vector<int64_t>{0}, 6), ::testing::IsEmpty());
}

TEST(WordWindows, NeighboursOverlapByHalfAndShareTheOverlap) {
  EXPECT_THAT(cut_word_windows(std::vector<int64_t>{0, 1, 2, 3, 4, 5, 6, 7}, 4),
              ::testing::ElementsAre(WordWindow{0, 0, 3, 4}, WordWindow{2, 3, 5, 6}, WordWindow{4, 5, 7, 7}));
}

TEST(WordWindows, EveryWordIsTaggedOnceInAWindowThatFits) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const int64_t room = 1 + random() % 12;
    std::vector<int64_t> starts = {0};
    for (auto words = 1 + random() % 40; words > 0; --words) {
      starts.push_back(starts.back() + 1 + (random() % 3 == 0 ? static_cast<int64_t>(random()) % room : 0));
    }
    int64_t tagged = 0;
    for (const WordWindow& window : cut_word_windows(starts, room)) {
      ASSERT_LE(starts[window.end] - starts[window.first], room);
      ASSERT_EQ(window.first_tagged, tagged);
      ASSERT_TRUE(window.first <= tagged && tagged < window.end_tagged && window.end_tagged <= window.end);
      tagged = window.end_tagged;
    }
    ASSERT_EQ(tagged, std::ssize(starts) - 1);
  }
}

}  // namespace
}  // namespace bert
