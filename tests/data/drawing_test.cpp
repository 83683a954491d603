// Pairs and masks, drawn from made-up blocks whose every token has an id of its own.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "corpus/text_quality.h"
#include "data/dataset.h"
#include "data/pairing.h"
#include "data/share_reader.h"
#include "data/token_shard.h"
#include "tests/support/scratch_folder.h"

namespace bert::testing {
namespace {

constexpr int32_t kCls = 1, kSep = 2, kMask = 3, kFirstWord = 4, kVocabSize = 70'000;

// Of every five ids, the last three continue a word: so words have 1 or 4 tokens.
bool continues(int32_t id) { return id >= kFirstWord && id % 5 >= 2; }

const TokenizerFiles& tokenizer() {
  static const TokenizerFiles files = [] {
    std::string text = "[UNK]\n[CLS]\n[SEP]\n[MASK]\n";
    for (int32_t id = kFirstWord; id < kVocabSize; ++id) text += fmt::format("{}{}\n", continues(id) ? "##" : "", id);
    const ScratchFolder folder;
    return TokenizerFiles::load(folder.write("vocab.txt", text));
  }();
  return files;
}

TokenBlock make_block(RandomStream random, int documents, int most_sentences, int most_tokens,
                      int least_sentences = 1) {
  TokenBlock block;
  for (; documents > 0; --documents) {
    for (int sentences = random.between(least_sentences, most_sentences); sentences > 0; --sentences) {
      for (int i = random.between(1, most_tokens); i > 0; --i)
        block.tokens.push_back(kFirstWord + std::ssize(block.tokens));
      block.sentence_offsets.push_back(static_cast<int32_t>(block.tokens.size()));
    }
    block.document_offsets.push_back(block.sentences());
  }
  return block;
}

int32_t document_of(const TokenBlock& block, int32_t id) {
  const auto start_of = [&](int32_t sentence) { return block.sentence_offsets[sentence]; };
  return std::ranges::upper_bound(block.document_offsets, id - kFirstWord, {}, start_of) -
         block.document_offsets.begin();
}

std::vector<int32_t> unmasked(Sample sample) {
  std::vector<int32_t> tokens(sample.tokens().begin(), sample.tokens().end());
  for (int32_t i = 0; i < sample.masked_count(); ++i) tokens.at(sample.masked_positions()[i]) = sample.masked_ids()[i];
  return tokens;
}

void check_sample(Sample sample, const TokenBlock& block, SentenceTask task) {
  const std::vector<int32_t> tokens = unmasked(sample);
  const size_t sep = std::ranges::find(tokens, kSep) - tokens.begin();
  ASSERT_TRUE(tokens[0] == kCls && tokens.back() == kSep && sep > 1);
  ASSERT_EQ(std::ranges::count(tokens, kSep), task == SentenceTask::none ? 1 : 2);
  for (size_t i = 0; i < tokens.size(); ++i) {
    ASSERT_EQ(sample.types()[i], i > sep ? 1 : 0);
    if (i < 2 || tokens[i] == kSep || tokens[i - 1] == kSep) continue;
    ASSERT_EQ(tokens[i], tokens[i - 1] + 1);
    ASSERT_EQ(document_of(block, tokens[i]), document_of(block, tokens[i - 1]));
  }
  ASSERT_TRUE(std::ranges::is_sorted(sample.masked_positions()));
  for (const int32_t id : sample.masked_ids()) ASSERT_GE(id, kFirstWord);
  if (task == SentenceTask::none) return;
  ASSERT_NE(tokens[sep + 1], kSep);
  const bool is_one_document = document_of(block, tokens[1]) == document_of(block, tokens[sep + 1]);
  ASSERT_EQ(sample.sentence_label(), is_one_document && tokens[sep + 1] > tokens[1] ? 0 : 1);
  if (task == SentenceTask::nsp) {
    ASSERT_EQ(is_one_document, sample.sentence_label() == 0);
  }
}

TEST(Drawing, AnyBlockGivesItsStatedNumberOfSoundSamples) {
  for (const Masking masking : {Masking::token, Masking::whole_word, Masking::ngram}) {
    const MaskRules rules(tokenizer(), masking);
    for (uint64_t seed = 0; seed < 300; ++seed) {
      SCOPED_TRACE(seed);
      RandomStream random(seed);
      const auto task = static_cast<SentenceTask>(random.below(3));
      const int64_t length =
          shortest_sequence(task, rules.sequence_template) + (random.one_in(4) ? 0 : random.below(60));
      const TokenBlock block = make_block(random, random.between(2, 6), random.between(1, 8), random.between(1, 80));
      const Samples samples = draw_samples(block, {task, length}, rules, seed);
      ASSERT_EQ(samples.size(), samples_in(block.counts(), {task, length}, rules.sequence_template));
      for (int64_t i = 0; i < samples.size(); ++i) {
        ASSERT_LE(samples[i].length(), length);
        ASSERT_LE(samples[i].masked_count(), Masker::predictions(samples[i].length()));
        ASSERT_NO_FATAL_FAILURE(check_sample(samples[i], block, task));
      }
    }
  }
}

TEST(Drawing, FollowsTheTokenizersTemplate) {
  constexpr int32_t kA = SequenceTemplate::kFirst, kB = SequenceTemplate::kSecond;
  TokenizerFiles roberta = tokenizer();
  roberta.vocabulary.sequence_template = {{{kCls}, {kA}, {kSep}}, {{kCls}, {kA}, {kSep}, {kSep}, {kB}, {kSep}}};
  const MaskRules rules(roberta, Masking::token);
  const Samples samples = draw_samples(make_block(RandomStream(1), 9, 9, 12), {SentenceTask::nsp, 16}, rules, 1);
  int32_t longest = 0;
  for (int64_t i = 0; i < samples.size(); ++i) {
    const std::vector<int32_t> tokens = unmasked(samples[i]);
    ASSERT_EQ(std::ranges::count(tokens, kSep), 3);
    ASSERT_EQ(std::ranges::find(tokens, kSep)[1], kSep);
    ASSERT_EQ(std::ranges::max(samples[i].types()), 0);
    longest = std::max(longest, samples[i].length());
  }
  EXPECT_EQ(longest, 16);
}

// What an epoch of full sentences has made of a block. Its rows are checked on the way.
struct FilledRows {
  FilledRows(const TokenBlock& block, int32_t length, uint64_t key) : uses(block.tokens.size()) {
    static const MaskRules rules(tokenizer(), Masking::token);
    const Drawing drawing{SentenceTask::none, length, true};
    const Samples samples = draw_samples(block, drawing, rules, key);
    rows = samples.size();
    EXPECT_EQ(rows, samples_in(block.counts(), drawing, rules.sequence_template));
    for (int64_t i = 0; i < rows; ++i) {
      const std::vector<int32_t> tokens = unmasked(samples[i]);
      EXPECT_TRUE(samples[i].length() <= length && tokens[0] == kCls && tokens.back() == kSep);
      EXPECT_EQ(std::ranges::count(samples[i].masked_ids(), kSep), 0);
      add(block, std::span(tokens).subspan(1, tokens.size() - 2), length - 2);
    }
  }

  void add(const TokenBlock& block, std::span<const int32_t> text, int32_t room) {
    ASSERT_TRUE(!text.empty() && text.front() != kSep && text.back() != kSep);
    const auto after = [&](int32_t id) { return static_cast<int32_t>((id - kFirstWord + 1) % block.tokens.size()); };
    const auto ends_document = [&](int32_t id) {
      return document_of(block, id) != document_of(block, kFirstWord + after(id));
    };
    for (size_t i = 0; i < text.size(); ++i) {
      if (text[i] == kSep) continue;
      ++uses.at(text[i] - kFirstWord);
      if (i + 1 == text.size()) break;
      ASSERT_EQ(text[i + 1] == kSep, ends_document(text[i]));
      ASSERT_EQ(text[i + (ends_document(text[i]) ? 2 : 1)], kFirstWord + after(text[i]));
    }
    const auto next_end = std::ranges::upper_bound(block.sentence_offsets, after(text.back()));
    const int32_t next_size = next_end[0] - next_end[-1];
    const bool is_cut = next_end[-1] != after(text.back());
    if (is_cut && next_size <= room) ++needless_cuts;
    if (std::ssize(text) + (ends_document(text.back()) ? 1 : 0) + next_size <= room) early_ends.insert(text.back());
  }

  std::vector<int> uses;  // of each token
  int64_t rows = 0;
  int64_t needless_cuts = 0;     // of sentences that a row has room for
  std::set<int32_t> early_ends;  // of rows that had room for the next sentence
};

TEST(FullSentences, EveryEpochHasEveryTokenOfAnyBlock) {
  for (uint64_t seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    RandomStream random(seed);
    const int32_t length = 3 + random.below(random.one_in(4) ? 3 : 60);
    const TokenBlock block = make_block(random, random.between(2, 12), random.between(1, 8), random.between(1, 80));
    const FilledRows filled(block, length, seed);
    ASSERT_GE(std::ranges::min(filled.uses), 1);
    ASSERT_LE(std::ranges::max(filled.uses), 2);
    ASSERT_LE(filled.early_ends.size(), 1);
  }
}

TEST(FullSentences, StayWholeAndAnEpochIsLittleMoreThanOnePass) {
  const TokenBlock block = make_block(RandomStream(1), 300, 12, 50);
  for (const auto& [length, most_repeated] : {std::pair{128, 0.1}, {512, 0.03}}) {
    const FilledRows filled(block, length, 1);
    EXPECT_EQ(filled.needless_cuts, 0);
    EXPECT_LT(std::ranges::count(filled.uses, 2), most_repeated * std::ssize(block.tokens));
    EXPECT_NE(filled.early_ends, FilledRows(block, length, 2).early_ends);
  }
}

TEST(FullSentences, AreCutRatherThanLostWhereWholeOnesWouldLeaveRowsHalfEmpty) {
  TokenBlock block;
  for (int32_t token = 1; token <= 100 * 33; ++token) {
    block.tokens.push_back(kFirstWord + token - 1);
    if (token % 33 == 0) block.sentence_offsets.push_back(token);
    if (token % 330 == 0) block.document_offsets.push_back(block.sentences());
  }
  const FilledRows filled(block, 66, 1);
  EXPECT_LT(filled.rows, 70);
  EXPECT_GT(filled.needless_cuts, 0);
  EXPECT_EQ(std::ranges::min(filled.uses), 1);
}

TEST(WholeDocuments, HoldEveryTokenOnceAndAreCutOnlyWhereTooLong) {
  const MaskRules rules(tokenizer(), Masking::token);
  for (uint64_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    RandomStream random(seed);
    const int32_t room = random.between(1, random.one_in(4) ? 3 : 200);
    const Drawing drawing{.task = SentenceTask::none, .length = room + 2, .whole_documents = true};
    const TokenBlock block = make_block(random, random.between(2, 8), random.between(1, 8), random.between(1, 80));
    const Samples samples = draw_samples(block, drawing, rules, seed);
    ASSERT_LE(samples.size(), samples_in(block.counts(), drawing, rules.sequence_template));
    int32_t served = 0;
    for (int64_t i = 0; i < samples.size(); ++i) {
      ASSERT_NO_FATAL_FAILURE(check_sample(samples[i], block, SentenceTask::none));
      ASSERT_EQ(unmasked(samples[i])[1], kFirstWord + served);
      const int32_t size = samples[i].length() - 2;
      const int32_t left =
          block.sentence_offsets[block.document_offsets[document_of(block, kFirstWord + served)]] - served;
      served += size;
      if (left <= room) {
        ASSERT_EQ(size, left);
      } else if (size != room) {
        ASSERT_TRUE(size < room && 4 * size >= 3 * room && std::ranges::binary_search(block.sentence_offsets, served));
      }
    }
    ASSERT_EQ(served, std::ssize(block.tokens));
  }
}

// The share of each outcome among many samples of length 128.
std::map<std::string, double> survey(SentenceTask task, Masking masking, const MaskShares& shares = {}) {
  const TokenBlock block = make_block(RandomStream(1), 60, 120, 12, 100);
  const MaskRules rules(tokenizer(), masking, shares);
  std::map<std::string, double> counts;
  for (uint64_t key = 0; key < 20; ++key) {
    const Samples samples = draw_samples(block, {task, 128}, rules, key);
    for (int64_t i = 0; i < samples.size(); ++i) {
      const Sample sample = samples[i];
      const std::vector<int32_t> tokens = unmasked(sample);
      const std::set<int32_t> masked(sample.masked_positions().begin(), sample.masked_positions().end());
      counts["samples"] += 1;
      counts["label"] += sample.sentence_label();
      counts["wanted"] += Masker::predictions(sample.length(), shares);
      for (const int32_t at : masked) {
        counts["masked"] += 1;
        counts[sample.tokens()[at] == kMask ? "mask" : sample.tokens()[at] == tokens[at] ? "kept" : "random"] += 1;
        const bool cuts_before = continues(tokens[at]) && tokens[at - 1] >= kFirstWord && !masked.contains(at - 1);
        counts["cut words"] += cuts_before || (continues(tokens[at + 1]) && !masked.contains(at + 1)) ? 1 : 0;
        counts["words"] += continues(tokens[at]) ? 0 : 1;
        counts["joined"] += !continues(tokens[at]) && masked.contains(at - 1) ? 1 : 0;
      }
    }
  }
  for (const char* name : {"mask", "kept", "random"}) counts[name] /= counts["masked"];
  counts["label"] /= counts["samples"];
  counts["joined"] /= counts["words"];
  counts["masked"] /= counts["wanted"];
  return counts;
}

TEST(Drawing, MasksAndLabelsComeInTheirShares) {
  auto token = survey(SentenceTask::nsp, Masking::token);
  auto word = survey(SentenceTask::sop, Masking::whole_word);
  auto ngram = survey(SentenceTask::none, Masking::ngram);
  for (auto* shares : {&token, &word, &ngram}) {
    EXPECT_NEAR((*shares)["mask"], 0.8, 0.005);
    EXPECT_NEAR((*shares)["kept"], 0.1, 0.005);
    EXPECT_NEAR((*shares)["random"], 0.1, 0.005);
    EXPECT_NEAR((*shares)["masked"], 1, 0.005);
  }
  // Above a half, since a lone sentence can only get label 1.
  for (const double label : {token["label"], word["label"]}) EXPECT_NEAR(label, 0.53, 0.04);
  EXPECT_EQ(ngram["label"], 0);
  EXPECT_EQ(token["masked"], 1);
  EXPECT_GT(token["cut words"], 0);
  EXPECT_EQ(word["cut words"] + ngram["cut words"], 0);
  // Runs have 18/11 words on average, so 7 words in 18 follow another. Chance adds to that, and the budget takes away.
  EXPECT_NEAR(word["joined"], 0.15, 0.05);
  EXPECT_NEAR(ngram["joined"], 7.0 / 18, 0.07);
}

TEST(Drawing, FollowsOtherShares) {
  auto shares = survey(SentenceTask::none, Masking::token, {0.3, 0.55, 0.25});
  EXPECT_EQ(shares["masked"], 1);
  EXPECT_NEAR(shares["mask"], 0.55, 0.005);
  EXPECT_NEAR(shares["random"], 0.25, 0.005);
  EXPECT_EQ(survey(SentenceTask::none, Masking::token, {0.3, 1, 0})["mask"], 1);
  EXPECT_EQ(Masker::predictions(8192, {0.3}), 2458);
}

TEST(Drawing, HalvesOfAPredictionGoToTheEvenNumber) {
  for (const auto& [length, count] : {std::pair{3, 1}, {30, 4}, {50, 8}, {128, 19}, {512, 77}}) {
    EXPECT_EQ(Masker::predictions(length), count);
  }
}

class TokenShards : public ::testing::Test {
 protected:
  TokenShards() {
    BlockCounts total;
    for (const TokenBlock& block : blocks) total += block.counts();
    TokenShardWriter writer(path, tokenizer(), total);
    for (const TokenBlock& block : blocks) writer.add(block);
    writer.finish();
  }

  // Two epochs, from the `skipped`th sample on.
  std::vector<std::vector<int32_t>> stream(uint64_t key, int64_t skipped = 0, int ranks = 1) const {
    const RowLimits limits{kVocabSize, 2, 24};
    const Dataset dataset({{path, read_shard_header(path, limits)}}, limits, sampling);
    std::vector<std::vector<int32_t>> records(2 * dataset.rows() - skipped);
    for (int rank = 0; rank < ranks; ++rank) {
      const Samples share = ShareReader(dataset, {key, skipped, std::ssize(records), 1, rank, ranks}).next();
      for (int64_t i = 0; i < share.size(); ++i) {
        records[share[i].slot()].assign(share[i].record().begin() + 1, share[i].record().end());
      }
    }
    return records;
  }

  std::string checksum_of_stream() const {
    Checksum checksum;
    for (const auto& record : stream(7)) checksum.add(record.data(), 4 * record.size());
    return checksum.hex();
  }

  Sampling sampling{&tokenizer()};
  const ScratchFolder folder;
  const Path path = folder.path / "x.hdf5";
  const std::vector<TokenBlock> blocks = {make_block(RandomStream(1), 9, 9, 12), make_block(RandomStream(2), 2, 9, 12),
                                          make_block(RandomStream(3), 5, 9, 12)};
};

TEST_F(TokenShards, AreDrawnAfreshEachEpochAndStillAFunctionOfKeyAndPosition) {
  const auto whole = stream(7);
  EXPECT_GE(std::set(whole.begin(), whole.end()).size(), whole.size() * 19 / 20);
  EXPECT_NE(whole, stream(8));
  for (const int64_t skipped : {int64_t{0}, int64_t{5}, std::ssize(whole) / 2 + 3}) {
    EXPECT_EQ(stream(7, skipped, 3), std::vector(whole.begin() + skipped, whole.end()));
  }
}

// A resume depends on these staying as they are.
TEST_F(TokenShards, TheDrawsArePartOfTheCheckpointFormat) {
  EXPECT_EQ(checksum_of_stream(), "33d8f5fcc5a3e275");
  sampling = {.tokenizer = &tokenizer(), .task = SentenceTask::none, .full_sentences = true};
  EXPECT_EQ(checksum_of_stream(), "0cbcc9a948a618db");
  sampling = {
      .tokenizer = &tokenizer(), .task = SentenceTask::none, .whole_documents = true, .mask_shares = {0.3, 0.7, 0.2}};
  EXPECT_EQ(checksum_of_stream(), "438d2079bc6b2ce5");
}

TEST(DistinctCounting, IsExactWhileSmallAndCloseBeyond) {
  for (const uint64_t count : {2000, 1'000'000}) {
    std::array halves = {DistinctCounter(1 << 12), DistinctCounter(1 << 12)};
    for (uint64_t i = 0; i < 2 * count; ++i) halves.at(i % 3 == 0 ? 0 : 1).add(child_key(1, i % count));
    halves[0].add_state(halves[1].state());
    EXPECT_NEAR(halves[0].count(), count, count == 2000 ? 0 : 60'000);
  }
}

}  // namespace
}  // namespace bert::testing
