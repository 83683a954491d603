#include "optim/loss_scale.h"

#include <gtest/gtest.h>

namespace bert {
namespace {

TEST(LossScale, StartsNear16TimesTheMaskedCountAndOnlyOnce) {
  LossScale scale;
  scale.start_if_unset(1'250'000);  // a step of the BERT-large recipe
  EXPECT_EQ(scale.value, 1 << 25);
  scale.start_if_unset(5);
  EXPECT_EQ(scale.value, 1 << 25);
}

TEST(LossScale, GrowsOnlyAfterARunOfCleanSteps) {
  LossScale scale{64};
  scale.count_clean_step(2);
  EXPECT_TRUE(scale.shrink(4));
  scale.count_clean_step(2);
  EXPECT_EQ(scale.value, 32);
  scale.count_clean_step(2);
  EXPECT_EQ(scale.value, 64);
}

TEST(LossScale, KeepsUpWithAGrowingBatch) {
  LossScale scale{64, 3};
  for (int64_t size = 4; size < 64; ++size) scale.follow_batch(size, size + 1);
  EXPECT_EQ(scale.value, 64 * 16);
  EXPECT_EQ(scale.steps_since_change, 3);
}

TEST(LossScale, HasAFloorAndACeiling) {
  LossScale scale;
  scale.start_if_unset(0);
  int halvings = 0;
  while (scale.shrink(0)) ++halvings;
  EXPECT_EQ(halvings, 14);
  for (int step = 0; step < 2000; ++step) scale.count_clean_step(1);
  EXPECT_EQ(scale.value, 0x1p64);
}

}  // namespace
}  // namespace bert
