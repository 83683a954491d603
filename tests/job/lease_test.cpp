// Holders on other hosts. The programs' tests cover those on this one.
#include "job/lease.h"

#include <gmock/gmock.h>

#include "tests/support/scratch_folder.h"

namespace bert::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

constexpr const char* kRemoteHolder = R"({"host": "node7", "pid": 12, "started": "1", "namespace": "elsewhere"})";

void set_age(const Path& path, int seconds) {
  fs::last_write_time(path, fs::file_time_type::clock::now() - std::chrono::seconds(seconds));
}

TEST(Lease, RefusesWhileTheHolderBeatsEvenIfItsClockIsBehind) {
  const ScratchFolder folder;
  const Path held = folder.write("lease-1.json", kRemoteHolder);
  set_age(held, 3600);
  Lease lease(folder.path);
  EXPECT_FALSE(lease.try_acquire());
  set_age(held, 3598);
  EXPECT_THAT(refusal_of([&] { lease.try_acquire(); }), HasSubstr("process 12 on \"node7\""));
}

TEST(Lease, ReplacesASilentHolderAndLeavesNothingBehind) {
  const ScratchFolder folder;
  set_age(folder.write("lease-9.json", kRemoteHolder), 3600);
  {
    Lease lease(folder.path);
    while (!lease.try_acquire()) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    EXPECT_TRUE(is_file(folder.path / "lease-10.json"));
  }
  EXPECT_TRUE(fs::is_empty(folder.path));
}

TEST(Lease, NoticesATakeover) {
  const ScratchFolder folder;
  Lease lease(folder.path);
  ASSERT_TRUE(lease.try_acquire());
  lease.require_held();
  folder.write("lease-2.json", kRemoteHolder);
  EXPECT_THAT(refusal_of([&] { lease.require_held(); }), HasSubstr("another job has taken over"));
}

}  // namespace
}  // namespace bert::testing
