// BERT's and RoBERTa's sequences, from the same code.
#include "tokenizer/sequence_template.h"

#include <gmock/gmock.h>

namespace bert::testing {
namespace {

using ::testing::ElementsAre;

const std::vector<int32_t> kFirstSegment = {10, 11, 12};
const std::vector<int32_t> kSecondSegment = {20, 21};

TEST(SequenceTemplates, BertsSecondSegmentHasTypeOne) {
  const auto bert = SequenceTemplate::bert(101, 102);
  const TokenSequence single = bert.build(kFirstSegment);
  EXPECT_THAT(single.tokens, ElementsAre(101, 10, 11, 12, 102));
  EXPECT_THAT(single.types, ElementsAre(0, 0, 0, 0, 0));
  const TokenSequence pair = bert.build(kFirstSegment, kSecondSegment);
  EXPECT_THAT(pair.tokens, ElementsAre(101, 10, 11, 12, 102, 20, 21, 102));
  EXPECT_THAT(pair.types, ElementsAre(0, 0, 0, 0, 0, 1, 1, 1));
  EXPECT_EQ(bert.special_count(SequenceForm::single), 2);
  EXPECT_EQ(bert.special_count(SequenceForm::pair), 3);
  EXPECT_EQ(bert.start_of_second(3), 5);
  EXPECT_EQ(bert.type_count(SequenceForm::single), 1);
  EXPECT_EQ(bert.type_count(SequenceForm::pair), 2);
}

TEST(SequenceTemplates, AnEmptySecondSegmentStillMakesAPair) {
  EXPECT_THAT(SequenceTemplate::bert(101, 102).build(kFirstSegment, SequenceTemplate::Segment()).tokens,
              ElementsAre(101, 10, 11, 12, 102, 102));
}

TEST(SequenceTemplates, AModelWithOneTypeGetsOnlyZeros) {
  const auto bert = SequenceTemplate::bert(101, 102);
  EXPECT_EQ(bert.with_type_count(1).build(kFirstSegment, kSecondSegment).types, std::vector<int32_t>(8, 0));
  EXPECT_EQ(bert.with_type_count(16), bert);
}

TEST(SequenceTemplates, RobertasPairsNeedOnlyOtherData) {
  constexpr int32_t kOpen = 0, kClose = 2, kA = SequenceTemplate::kFirst, kB = SequenceTemplate::kSecond;
  const SequenceTemplate roberta({{kOpen}, {kA}, {kClose}}, {{kOpen}, {kA}, {kClose}, {kClose}, {kB}, {kClose}});
  const TokenSequence pair = roberta.build(kFirstSegment, kSecondSegment);
  EXPECT_THAT(pair.tokens, ElementsAre(0, 10, 11, 12, 2, 2, 20, 21, 2));
  EXPECT_EQ(pair.types, std::vector<int32_t>(9, 0));
  EXPECT_EQ(roberta.special_count(SequenceForm::pair), 4);
  EXPECT_EQ(roberta.start_of_second(3), 6);
  EXPECT_EQ(roberta.type_count(SequenceForm::pair), 1);
  EXPECT_TRUE(roberta.adds(kClose));
  EXPECT_FALSE(roberta.adds(1));
}

}  // namespace
}  // namespace bert::testing
