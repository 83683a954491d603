#include "device/gpu_choice.h"

#include <gmock/gmock.h>

#include "core/errors.h"

namespace bert {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

// A rank of host `host` that sees the GPUs named by the letters of `visible`.
GpuReport rank_on(int host, const std::string& visible, int generation = 80) {
  GpuReport report{.host = fmt::format("node{}", host), .first_rank_of_host = host, .problem = "it is blind"};
  for (const char letter : visible) {
    report.gpus.push_back({fmt::format("GPU-{}{}", host, letter), "card", generation, generation * 1000});
  }
  return report;
}

TEST(GpuChoice, ServesLaunchersThatShowARankAllGpusOrOne) {
  const GpuChoice all = choose_gpus({rank_on(0, "ab"), rank_on(1, "ab"), rank_on(0, "ab"), rank_on(1, "ab")}, {});
  EXPECT_THAT(all.index_by_rank, ElementsAre(0, 0, 1, 1));
  EXPECT_EQ(all.warning, "");
  const GpuChoice one = choose_gpus({rank_on(0, "d"), rank_on(0, "c"), rank_on(0, "b"), rank_on(0, "a")}, {});
  EXPECT_THAT(one.index_by_rank, ElementsAre(0, 0, 0, 0));
  EXPECT_EQ(one.warning, "");
}

TEST(GpuChoice, WarnsOfIdleGpusWithTheCommandThatUsesThemAll) {
  EXPECT_THAT(choose_gpus({rank_on(0, "abcd"), rank_on(1, "abcd")}, {}).warning,
              AllOf(HasSubstr("node0 has 4 GPUs and only 1 rank"), HasSubstr("mpiexec -np 8")));
}

TEST(GpuChoice, RefusesARankWithoutAGpuOfItsOwn) {
  const auto refuses = [](const std::vector<GpuReport>& reports, const char* message) {
    EXPECT_THAT([&] { choose_gpus(reports, {}); }, ThrowsMessage<Error>(HasSubstr(message)));
  };
  refuses({rank_on(0, "a"), rank_on(1, "")}, "Rank 1 on node1 sees 0 GPUs: it is blind");
  refuses({rank_on(0, "ab"), rank_on(0, "ab"), rank_on(0, "ab")}, "node0 has 3 ranks and 2 GPUs");
  refuses({rank_on(0, "ab"), rank_on(0, "a")}, "Give each rank its own CUDA_VISIBLE_DEVICES");
}

TEST(GpuChoice, TheOldestAndSmallestCardDecides) {
  for (const auto& [generation, precision] :
       {std::pair{61, Precision::fp32}, {70, Precision::fp16}, {75, Precision::fp16}, {80, Precision::bf16}}) {
    const GpuChoice choice = choose_gpus({rank_on(0, "a", 90), rank_on(1, "a", generation)}, {});
    EXPECT_EQ(choice.precision, precision);
    EXPECT_EQ(choice.memory_bytes, generation * 1000);
  }
}

TEST(GpuChoice, AutoTakesTheCpuOnlyIfNoHostHasAGpu) {
  GpuReport old_driver = rank_on(1, "");
  old_driver.has_unusable_gpu = true;
  EXPECT_FALSE(any_gpu({rank_on(0, ""), rank_on(1, "")}));
  EXPECT_TRUE(any_gpu({rank_on(0, ""), rank_on(1, "a")}));
  EXPECT_TRUE(any_gpu({rank_on(0, ""), old_driver}));
}

}  // namespace
}  // namespace bert
