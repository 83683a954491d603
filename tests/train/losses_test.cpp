#include "train/losses.h"

#include <gmock/gmock.h>

namespace bert {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

// Of no head that exists: the step and the metrics must serve whatever a head declares.
const std::vector<LossSpec> kLosses = {{"tag", HeadRows::masked, LossDenominator::masked_tokens},
                                       {"topic", HeadRows::sentence, LossDenominator::sequences}};
constexpr WorkCounts kCounts{.sequences = 4, .tokens = 100, .masked_tokens = 16};

TEST(Losses, AreWeightedByTheirOwnDenominators) {
  EXPECT_THAT(loss_weights(kLosses, kCounts, 8), ElementsAre(0.5F, 2.0F));
  EXPECT_THAT(loss_weights(kLosses, {.sequences = 4}, 1), ElementsAre(1.0F, 0.25F));
}

TEST(Losses, AreReportedUnderTheirOwnNames) {
  EXPECT_THAT(mean_scores(kLosses, {{32, 8}, {2, 3}}, kCounts, true).named(),
              ElementsAre(Pair("loss", 2.5), Pair("tag_loss", 2), Pair("tag_accuracy", 0.5), Pair("topic_loss", 0.5),
                          Pair("topic_accuracy", 0.75)));
  EXPECT_THAT(mean_scores(kLosses, {{32, 8}, {}}, kCounts, false).named(),
              ElementsAre(Pair("loss", 2), Pair("tag_loss", 2), Pair("tag_accuracy", 0.5)));
}

}  // namespace
}  // namespace bert
