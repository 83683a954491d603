#include "cluster/control_groups.h"

#include "tests/support/scratch_folder.h"

namespace bert::testing {
namespace {

TEST(GroupLimits, FindsASlurmJobsLimitsUnderVersion1) {
  const ScratchFolder root;
  root.write("proc/self/cgroup",
             "6:cpuset:/other\n5:cpu,cpuacct:/slurm/job_7\n4:memory:/slurm/job_7/step_0\n1:name=systemd:/a:b\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  root.write("sys/fs/cgroup/memory/slurm/job_7/memory.limit_in_bytes", "8589934592\n");
  root.write("sys/fs/cgroup/memory/slurm/job_7/step_0/memory.limit_in_bytes", "9223372036854771712\n");
  root.write("sys/fs/cgroup/memory/slurm/job_8/memory.limit_in_bytes", "1024\n");
  for (const auto& [group, quota] : {std::pair{"", "-1"}, {"slurm/job_7/", "350000"}, {"other/", "100000"}}) {
    root.write(fmt::format("sys/fs/cgroup/cpu/{}cpu.cfs_quota_us", group), quota);
    root.write(fmt::format("sys/fs/cgroup/cpu/{}cpu.cfs_period_us", group), "100000");
  }
  EXPECT_EQ(GroupLimits::read(root.path).memory_bytes, int64_t{8} << 30);
  EXPECT_EQ(GroupLimits::read(root.path).cores, 3);
}

TEST(GroupLimits, TakesTheLowestOfTheAncestorsUnderVersion2) {
  const ScratchFolder root;
  root.write("proc/self/cgroup", "0::/job/task\n");
  root.write("sys/fs/cgroup/job/task/memory.max", "max\n");
  root.write("sys/fs/cgroup/job/task/cpu.max", "max 100000\n");
  EXPECT_FALSE(GroupLimits::read(root.path).memory_bytes);
  EXPECT_FALSE(GroupLimits::read(root.path).cores);
  root.write("sys/fs/cgroup/memory.max", "4096\n");
  root.write("sys/fs/cgroup/job/memory.max", "8192\n");
  root.write("sys/fs/cgroup/job/cpu.max", "50000 100000\n");
  EXPECT_EQ(GroupLimits::read(root.path).memory_bytes, 4096);
  EXPECT_EQ(GroupLimits::read(root.path).cores, 1);
}

// There the tree starts at the container's own group, although the process's list gives the host's path.
TEST(GroupLimits, FindsAContainersLimitAtTheTop) {
  const ScratchFolder root;
  root.write("proc/self/cgroup", "4:memory:/docker/0123\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n");
  EXPECT_EQ(GroupLimits::read(root.path).memory_bytes, 4096);
}

}  // namespace
}  // namespace bert::testing
