// The order of samples, and who reads what. Blocks are made in memory: each sample's tokens are its block and row.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <atomic>
#include <numeric>
#include <set>

#include "core/errors.h"
#include "core/random.h"
#include "data/block_source.h"
#include "data/prefetcher.h"
#include "data/row_shard.h"
#include "data/sample_order.h"

namespace bert {
namespace {

using Id = std::pair<int32_t, int32_t>;  // block, row

struct TaggedBlocks final : BlockSource {
  explicit TaggedBlocks(std::vector<int64_t> sizes, int64_t broken = -1) : sizes(std::move(sizes)), broken(broken) {}

  std::vector<int64_t> block_sizes() const override { return sizes; }
  Samples read_block(int64_t block, uint64_t /*epoch_key*/) const override {
    if (block == broken) reject("block {} is broken", block);
    Samples samples;
    for (int32_t row = 0; row < sizes[block]; ++row) {
      samples.add(std::array{static_cast<int32_t>(block), row}, std::array{0, 0}, {}, {}, 0);
    }
    rows_read += sizes[block];
    return samples;
  }

  std::vector<int64_t> sizes;
  int64_t broken;
  mutable std::atomic<int64_t> rows_read = 0;
};

// The global batches, end to end, put together from every rank's shares.
std::vector<Id> stream_of(const SampleSource& source, ReadingPlan plan) {
  std::vector<Id> stream(plan.batches * plan.batch_size, {-1, -1});
  for (plan.rank = 0; plan.rank < plan.ranks; ++plan.rank) {
    Prefetcher prefetcher({{&source, plan}});
    for (int64_t batch = 0; batch < plan.batches; ++batch) {
      const Samples share = prefetcher.next(0);
      for (int64_t i = 0; i < share.size(); ++i) {
        Id& id = stream.at(batch * plan.batch_size + share[i].slot());
        if (id.first >= 0) fail("two ranks read one sample");
        id = {share[i].tokens()[0], share[i].tokens()[1]};
      }
    }
  }
  return stream;
}

std::vector<int64_t> any_block_sizes() {
  return *rc::gen::nonEmpty(rc::gen::container<std::vector<int64_t>>(rc::gen::inRange<int64_t>(1, 20)));
}

RC_GTEST_PROP(Reading, EveryEpochServesEachSampleOnce, (uint64_t key)) {
  const TaggedBlocks source(any_block_sizes());
  const int64_t rows = std::accumulate(source.sizes.begin(), source.sizes.end(), int64_t{0});
  const std::vector<Id> stream = stream_of(source, {.order_key = key, .batch_size = 3, .batches = rows});
  for (int epoch = 0; epoch < 3; ++epoch) {
    const std::set<Id> served(stream.begin() + epoch * rows, stream.begin() + (epoch + 1) * rows);
    RC_ASSERT(std::ssize(served) == rows);
    RC_ASSERT(served.begin()->first == 0);
  }
}

RC_GTEST_PROP(Reading, IgnoresTheRankCountAndWhereItIsEntered, (uint64_t key)) {
  const TaggedBlocks source(any_block_sizes());
  const int64_t batch = *rc::gen::inRange<int64_t>(1, 300);
  const int64_t skipped = *rc::gen::inRange<int64_t>(0, 6);
  const std::vector<Id> whole = stream_of(source, {.order_key = key, .batch_size = batch, .batches = 6});
  const std::vector<Id> rest = stream_of(source, {.order_key = key,
                                                  .first_position = skipped * batch,
                                                  .batch_size = batch,
                                                  .batches = 6 - skipped,
                                                  .ranks = *rc::gen::inRange(1, 6)});
  RC_ASSERT(rest == std::vector(whole.begin() + skipped * batch, whole.end()));
}

TEST(Reading, MixesBlocksWithinABatchAndChangesWithEpochAndKey) {
  const TaggedBlocks source(std::vector<int64_t>(100, 50));
  const std::vector<Id> stream = stream_of(source, {.order_key = 1, .batch_size = 5000, .batches = 2});
  const auto blocks_from = [&](int64_t first) {
    std::set<int32_t> blocks;
    for (int64_t i = first; i < first + 64; ++i) blocks.insert(stream[i].first);
    return blocks;
  };
  EXPECT_GE(blocks_from(0).size(), 18U);
  EXPECT_GE(blocks_from(4936).size(), 18U);  // the epoch's last window mixes as well as its first
  EXPECT_NE(blocks_from(0), blocks_from(5000));
  EXPECT_NE(stream, stream_of(source, {.order_key = 2, .batch_size = 5000, .batches = 2}));
}

TEST(Reading, ALateStepReadsOnlyItsOwnWindow) {
  const TaggedBlocks source(std::vector<int64_t>(320, 10));
  stream_of(source, {.first_position = 320'000'000'000, .batch_size = 8, .batches = 1});
  EXPECT_LE(source.rows_read, 10 * SampleOrder::kWindowBlocks);
}

TEST(Reading, AtFullScaleARankReadsAtMostTwiceItsShare) {
  constexpr int64_t kBatch = 65'536;
  constexpr int64_t kSteps = 30;
  const int64_t block_rows = rows_per_block(180'000, 128);
  ASSERT_EQ(block_rows, 11'250);  // the height of h5py's tallest chunks
  for (const int rank : {0, 31, 63}) {
    const TaggedBlocks source(std::vector<int64_t>(256 * 16, block_rows));
    ShareReader reader(
        source, {.first_position = 1000 * kBatch, .batch_size = kBatch, .batches = kSteps, .rank = rank, .ranks = 64});
    for (int64_t step = 0; step < kSteps; ++step) {
      reader.next();
      while (reader.read_ahead()) {
      }
    }
    EXPECT_GT(source.rows_read, 0);
    EXPECT_LE(source.rows_read, 2 * kSteps * kBatch / 64);
  }
}

TEST(Reading, TwoWindowsFitInTwoGibibytesEvenOnOneRank) {
  for (const auto& [width, predictions] : {std::pair{128, 20}, {512, 80}}) {
    for (const int64_t rows : {6144, 16'384, 180'000, 5'000'000}) {
      const int64_t block = rows_per_block(rows, width) * Sample::record_words(width, predictions) * 4;
      EXPECT_LT(2 * SampleOrder::kWindowBlocks * block, int64_t{5} << 28);
    }
  }
}

TEST(Reading, AFaultWaitsForTheBatchThatNeedsItsBlock) {
  const std::vector<int64_t> sizes(64, 4);
  const int64_t in_second_window = SampleOrder(sizes, 0).window_at(128).blocks[0];
  const TaggedBlocks source(sizes, in_second_window);
  Prefetcher prefetcher({{&source, {.batch_size = 32, .batches = 8}}});
  for (int batch = 0; batch < 4; ++batch) EXPECT_EQ(prefetcher.next(0).size(), 32);
  EXPECT_THROW(
      for (int batch = 4; batch < 8; ++batch) { prefetcher.next(0); }, Error);
}

// A resume depends on these staying as they are.
TEST(Reading, TheOrderIsPartOfTheCheckpointFormat) {
  EXPECT_EQ(stream_of(TaggedBlocks({3, 2}),
                      {.order_key = root_key(42, RandomUse::sample_order), .batch_size = 5, .batches = 1}),
            (std::vector<Id>{{0, 0}, {0, 1}, {1, 1}, {1, 0}, {0, 2}}));
}

}  // namespace
}  // namespace bert
