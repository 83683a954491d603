// The edge cases of SQuAD's official scoring, and of its windows.
#include <gtest/gtest.h>

#include <map>

#include "tasks/squad_scores.h"
#include "tasks/squad_windows.h"

namespace bert {
namespace {

using Golds = std::vector<std::string>;

std::map<std::string, double> score(bool is_version_2, const std::vector<std::pair<Golds, Prediction>>& cases,
                                    double threshold = 0) {
  SquadData data{.is_version_2 = is_version_2};
  std::vector<Prediction> predictions;
  for (const auto& [golds, prediction] : cases) {
    Question& question = data.questions.emplace_back();
    for (const std::string& gold : golds) question.answers.push_back({gold});
    predictions.push_back(prediction);
  }
  const NamedValues scores = squad_scores(data, predictions, threshold);
  return {scores.begin(), scores.end()};
}

TEST(SquadScores, NormaliseInTheOfficialOrder) {
  EXPECT_EQ(normalize_answer("The  Cat, a\u00A0dog; AN owl!"), "cat dog owl");
  EXPECT_EQ(normalize_answer("t.h.e theatre"), "theatre");  // punctuation goes first
  EXPECT_EQ(normalize_answer("a-b"), "ab");
  EXPECT_EQ(normalize_answer("“the” x–a–y"), "“ ” x– –y");  // other punctuation stays, and bounds a word
  EXPECT_EQ(normalize_answer("ÉA aé a1"), "éa aé a1");
  EXPECT_EQ(normalize_answer("ΟΔΟΣ İ"), "οδο\u03C2 i\u0307");
}

TEST(SquadScores, CountWordsAsMultisetsAndTakeTheBestGold) {
  EXPECT_DOUBLE_EQ(score(false, {{{"b b c"}, {"b b b d"}}})["f1"], 100 * 4.0 / 7);
  EXPECT_EQ(score(false, {{{"x", "c b", "y"}, {"b c"}}}),
            (std::map<std::string, double>{{"exact_match", 0}, {"f1", 100}}));
}

TEST(SquadScores, TheVersionsDifferOnEmptyAnswers) {
  EXPECT_EQ(score(false, {{{"the"}, {"a"}}}), (std::map<std::string, double>{{"exact_match", 100}, {"f1", 0}}));
  EXPECT_EQ(score(true, {{{"the"}, {"a"}}})["f1"], 100);
  EXPECT_EQ(score(true, {{{"the", "owl"}, {""}}})["exact"], 0);  // an empty gold is dropped
  EXPECT_EQ(score(true, {{{"the"}, {""}}})["HasAns_total"], 1);
  EXPECT_FALSE(score(true, {{{"owl"}, {""}}}).contains("NoAns_f1"));
}

TEST(SquadScores, TheThresholdDecidesAndTheBestOneIsFound) {
  const std::vector<std::pair<Golds, Prediction>> cases = {
      {{"owl"}, {"owl", -2}}, {{}, {"fox", -1}}, {{"red hen"}, {"hen", 3}}, {{}, {"ant", 4}}};
  auto scores = score(true, cases);
  EXPECT_EQ(std::tuple(scores["exact"], scores["HasAns_f1"], scores["NoAns_exact"], scores["total"]),
            std::tuple(50, 50, 50, 4));
  EXPECT_EQ(std::pair(scores["best_exact"], scores["best_f1_thresh"]), std::pair(75.0, -2.0));
  EXPECT_EQ(score(true, cases, -2)["exact"], 75);  // odds equal to the threshold still answer
  EXPECT_DOUBLE_EQ(score(false, {cases[2]})["f1"], 200.0 / 3);
}

Marks marks_of(const char* predicted, const char* gold, SquadScorer scorer) {
  return mark_answer(normalize_answer(predicted, scorer), normalize_answer(gold, scorer), scorer);
}

TEST(KorquadScores, CountCharactersInAnyOrderAndKeepArticles) {
  EXPECT_EQ(normalize_answer("The 《푸른(물결)》, A-B", SquadScorer::korquad), "the 푸른 물결 ab");
  EXPECT_EQ(marks_of("여섯 시에", "여섯 시", SquadScorer::korquad), (Marks{0, 6.0 / 7}));
  EXPECT_EQ(marks_of("물결푸른", "푸른 물결", SquadScorer::korquad), (Marks{0, 1}));
}

TEST(CmrcScores, TakeTheLongestRunAndKeepSpacesInAnExactMatch) {
  EXPECT_EQ(marks_of("蓝色波浪", " 《蓝色波浪》。", SquadScorer::cmrc), (Marks{1, 1}));
  EXPECT_EQ(marks_of("波浪蓝色", "蓝色波浪", SquadScorer::cmrc), (Marks{0, 0.5}));
  EXPECT_EQ(marks_of("1998 年", "1998年", SquadScorer::cmrc), (Marks{0, 1}));
}

// The expected words are NLTK's.
TEST(CmrcScores, SplitOtherTextIntoWords) {
  const auto units = [](const char* text) {
    return answer_units(normalize_answer(text, SquadScorer::cmrc), SquadScorer::cmrc);
  };
  EXPECT_EQ(units("约1,200.5米(3%)"), (Golds{"约", "1,200.5", "米", "(", "3", "%", ")"}));
  EXPECT_EQ(units("Wi-Fi, \"Tom's\" isn't...的Inc."),
            (Golds{"wifi", ",", "``", "tom", "'s", "''", "is", "n't", "...", "的", "inc", "."}));
}

TEST(SquadWindows, AdvanceByTheStrideAndMissNoToken) {
  EXPECT_EQ(cut_windows(10, 6, 3), (std::vector<TokenRange>{{0, 6}, {3, 9}, {6, 10}}));
  EXPECT_EQ(cut_windows(5, 2, 128), (std::vector<TokenRange>{{0, 2}, {2, 4}, {4, 5}}));
  EXPECT_EQ(cut_windows(0, 6, 3), (std::vector<TokenRange>{{0, 0}}));
}

TEST(SquadWindows, ASpanIsShortOrderedInTheContextAndInItsBestWindow) {
  const std::vector<TokenRange> windows = {{0, 6}, {3, 9}};
  constexpr int64_t kOffset = 2;
  std::vector<std::vector<double>> scores(2, std::vector<double>(2 * 9));
  const auto set = [&](int window, int64_t token, int side, double value) {
    scores[window][2 * (token - windows[window].first + kOffset) + side] = value;
  };
  set(0, -1, 0, 50);  // in the question
  set(0, 5, 0, 40);   // token 5 has more context in the second window
  set(0, 0, 0, 3);
  set(0, 4, 1, 6);  // too far from that start
  set(1, 5, 0, 4);
  set(1, 4, 1, 30);  // before that start
  set(1, 7, 1, 4);
  scores[0][0] = 9;
  scores[1][1] = 7;
  const BestSpan best = find_best_span(windows, scores, kOffset, {.max_answer_length = 3});
  EXPECT_EQ(best.tokens, (TokenRange{5, 8}));
  EXPECT_EQ(best.null_odds, 7 - 8);
}

}  // namespace
}  // namespace bert
