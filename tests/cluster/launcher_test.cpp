#include "cluster/launcher.h"

#include <gmock/gmock.h>

#include <map>

#include "tests/support/scratch_folder.h"

namespace bert::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using Variables = std::map<std::string, const char*>;

Launcher launcher_with(Variables variables, const char* library = "Open MPI v4") {
  return {[&](const char* name) { return variables[name]; }, library};
}

TEST(Launcher, NamesTheEvidenceAndTheRemedyForASingleton) {
  const std::tuple<const char*, const char*, const char*> cases[] = {{"OMPI_COMM_WORLD_SIZE", "4", "another MPI"},
                                                                     {"PMI_SIZE", "2", "another MPI"},
                                                                     {"PALS_LOCAL_SIZE", "4", "another MPI"},
                                                                     {"PMIX_RANK", "1", "another MPI"},
                                                                     {"SLURM_PROCID", "3", "srun --mpi=pmix"},
                                                                     {"SLURM_STEP_NUM_TASKS", "4", "srun --mpi=list"},
                                                                     {"WORLD_SIZE", "2", "torchrun"}};
  for (const auto& [name, value, remedy] : cases) {
    const Launcher launcher = launcher_with({{name, value}});
    EXPECT_THAT(refusal_of([&] { launcher.check(1, {}); }),
                AllOf(HasSubstr(fmt::format("{}={}", name, value)), HasSubstr(remedy), HasSubstr("Open MPI v4")));
    EXPECT_NO_THROW(launcher.check(4, {}));
    EXPECT_NO_THROW(launcher.check(1, {.allow_singleton = true}));
  }
}

TEST(Launcher, LetsALoneProcessRunInAnAllocation) {
  EXPECT_NO_THROW(launcher_with({{"SLURM_NTASKS", "4"}, {"SLURM_PROCID", "0"}, {"PBS_NODEFILE", "x"}}).check(1, {}));
  EXPECT_NO_THROW(launcher_with({{"OMPI_COMM_WORLD_SIZE", "1"}, {"SLURM_STEP_NUM_TASKS", "4"}}).check(1, {}));
}

TEST(Launcher, KnowsWhenOpenMpiWouldAbortFirst) {
  EXPECT_TRUE(launcher_with({{"SLURM_STEP_NUM_TASKS", "4"}}).cannot_connect());
  EXPECT_FALSE(launcher_with({{"SLURM_STEP_NUM_TASKS", "4"}, {"PMIX_RANK", "0"}}).cannot_connect());
  EXPECT_FALSE(launcher_with({{"SLURM_STEP_NUM_TASKS", "4"}}, "CRAY MPICH").cannot_connect());
  EXPECT_FALSE(launcher_with({{"SLURM_STEP_NUM_TASKS", "4"}, {"PMI_SIZE", "4"}}).cannot_connect());
}

TEST(Launcher, KnowsThatOpenMpiWouldAbortAStepsOnlyTaskToo) {
  const Variables steps[] = {{{"SLURM_STEP_ID", "0"}, {"SLURM_STEP_NUM_TASKS", "1"}, {"SLURM_PROCID", "0"}},
                             {{"SLURM_STEP_NUM_TASKS", "1"}, {"PMI_SIZE", "1"}, {"PMI_FD", "9"}},  // --mpi=pmi2
                             {{"SLURM_STEP_ID", "4294967290"}}};                                   // salloc's shell
  for (const Variables& step : steps) {
    EXPECT_TRUE(launcher_with(step).cannot_connect());
    EXPECT_NO_THROW(launcher_with(step).check(1, {}));
  }
}

TEST(Launcher, LetsOpenMpiStartInABatchScriptAndUnderAnMpiexecInAStep) {
  EXPECT_FALSE(launcher_with({{"SLURM_NTASKS", "4"}, {"SLURM_PROCID", "0"}}).cannot_connect());
  EXPECT_FALSE(launcher_with({{"SLURM_STEP_NUM_TASKS", "1"}, {"OMPI_COMM_WORLD_SIZE", "4"}}).cannot_connect());
}

}  // namespace
}  // namespace bert::testing
