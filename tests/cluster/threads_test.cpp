#include <gmock/gmock.h>
#include <unistd.h>

#include "cluster/threads.h"

namespace bert {
namespace {

using ::testing::HasSubstr;

TEST(Threads, UnboundRanksShareTheCores) {
  const host::Cores all = {0, 1, 2, 3, 4, 5};
  const ThreadChoice choice = choose_threads({.bound = {all, all, all}, .allowed = 6}, {});
  EXPECT_EQ(choice.threads, 2);
  EXPECT_EQ(choice.warning, "");
  EXPECT_EQ(choose_threads({.bound = {{0}, {0}, {0}}, .allowed = 1}, {}).threads, 1);
  EXPECT_EQ(choose_threads({.bound = {{0, 1, 2}, {3}}, .allowed = 4}, {}).threads, 3);
}

TEST(Threads, WarnsOfABindingThatLeavesCoresIdle) {
  const CoreLayout layout{.bound = {{0}, {1}}, .local_rank = 1, .allowed = 16};
  EXPECT_EQ(choose_threads(layout, {}).threads, 1);
  EXPECT_THAT(choose_threads(layout, {}).warning, HasSubstr("bound to 1 of the 8 cores"));
  EXPECT_THAT(choose_threads(layout, 8).warning, HasSubstr("--bind-to none"));
  EXPECT_EQ(choose_threads(layout, 1).warning, "");  // one thread is what was asked for
}

TEST(Threads, RespectsAContainersQuotaAndTheEnvironment) {
  const host::Cores all = {0, 1, 2, 3, 4, 5, 6, 7};
  const ThreadChoice limited = choose_threads({.bound = {all, all}, .allowed = 8, .quota = 4}, {});
  EXPECT_EQ(limited.threads, 2);
  EXPECT_EQ(limited.warning, "");
  const ThreadChoice asked = choose_threads({.bound = {all}, .allowed = 8, .omp_num_threads = 3}, {});
  EXPECT_EQ(asked.threads, 3);
  EXPECT_THAT(asked.warning, HasSubstr("OMP_NUM_THREADS"));
  EXPECT_EQ(choose_threads({.bound = {all, all}, .allowed = 8, .omp_num_threads = 8}, {}).threads, 4);
}

TEST(Threads, AdvisesOneRankPerNumaNode) {
  const host::Cores all = {0, 1, 2, 3, 4, 5, 6, 7};
  CoreLayout layout{.bound = {all}, .allowed = 8};
  for (const int core : all) layout.numa_node[core] = core / 4;
  EXPECT_EQ(choose_threads(layout, {}).threads, 8);
  EXPECT_THAT(choose_threads(layout, {}).warning, HasSubstr("8 threads on 2 NUMA nodes"));
  EXPECT_THAT(choose_threads(layout, {}).warning, HasSubstr("--ntasks-per-node=2 -c 4"));
  EXPECT_EQ(choose_threads(layout, 4).warning, "");  // they fit on one node
  layout.bound = {all, all};
  EXPECT_THAT(choose_threads(layout, {}).warning, HasSubstr("--bind-to numa"));
  layout.bound = {{0, 1, 2, 3}, {4, 5, 6, 7}};
  EXPECT_EQ(choose_threads(layout, {}).warning, "");
}

TEST(Threads, FindsEachCoresNumaNode) {
  const std::filesystem::path cpus = ::testing::TempDir() + "cpus" + std::to_string(getpid());
  for (const char* entry : {"cpu0/node0", "cpu0/topology", "cpu1/node12", "cpu2/topology", "cpu4/node1"}) {
    std::filesystem::create_directories(cpus / entry);
  }
  EXPECT_EQ(host::numa_nodes({0, 1, 2, 3}, cpus), (std::map<int, int>{{0, 0}, {1, 12}}));
  std::filesystem::remove_all(cpus);
}

}  // namespace
}  // namespace bert
