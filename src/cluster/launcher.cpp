#include "cluster/launcher.h"

#include <array>
#include <cstdlib>

#include "core/errors.h"

namespace bert {
namespace {

struct Kind {
  const char* size;
  const char* rank;
  const char* remedy;
};

constexpr const char* kOtherMpi =
    "The launcher belongs to another MPI, as happens in containers. Run the mpiexec -np N of this program's MPI, or "
    "build the program against the launcher's";

// Innermost first: an mpiexec inside an allocation starts its helpers with srun, whose variables then mean nothing.
// SLURM_NTASKS and PBS_NODEFILE are absent, because a lone process in an allocation has them too.
constexpr std::array<Kind, 6> kKinds = {{
    {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", kOtherMpi},
    {"MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK", kOtherMpi},
    {"PMI_SIZE", "PMI_RANK", kOtherMpi},
    {"PALS_LOCAL_SIZE", "PALS_RANKID", kOtherMpi},
    {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID",
     "srun did not connect them. Use srun --mpi=pmix (srun --mpi=list shows the choices), or run mpiexec -np N inside "
     "the allocation"},
    {"PMIX_SIZE", "PMIX_RANK", kOtherMpi},
}};

// Open MPI 4 takes any process in a job step for one of srun's ranks, even the only task or a command in srun's shell.
// Several tasks that are offered PMI-2 may still connect, since some builds speak it. One has no need to try.
bool is_step_without_server(const Launcher::Environment& environment) {
  const auto has = [&](const char* name) { return environment(name) != nullptr; };
  if (!has("SLURM_STEP_ID") && !has("SLURM_STEP_NUM_TASKS")) return false;
  if (has("OMPI_COMM_WORLD_SIZE") || has("PMIX_RANK")) return false;
  const char* pmi_size = environment("PMI_SIZE");
  return pmi_size == nullptr || std::atoll(pmi_size) <= 1;
}

}  // namespace

Launcher::Launcher(const Environment& environment, std::string mpi_library)
    : mpi_library_(std::move(mpi_library)),
      cannot_connect_(mpi_library_.starts_with("Open MPI") && is_step_without_server(environment)) {
  const auto exceeds = [&](const char* name, int64_t most) {
    const char* value = environment(name);
    if (value == nullptr || std::atoll(value) <= most) return false;
    evidence_ = fmt::format("{}={}", name, value);
    return true;
  };
  for (const Kind& kind : kKinds) {
    is_present_ |= environment(kind.size) != nullptr || environment(kind.rank) != nullptr;
    if (exceeds(kind.size, 1) || exceeds(kind.rank, 0)) {
      remedy_ = kind.remedy;
      return;
    }
    if (environment(kind.size) != nullptr) break;
  }
  if (exceeds("WORLD_SIZE", 1)) remedy_ = "torchrun cannot start MPI programs. Run mpiexec -np N in its place";
}

void Launcher::check(int ranks, const LaunchRules& rules) const {
  if (ranks == 1 && !evidence_.empty() && !rules.allow_singleton) {
    reject(
        "{} says that several copies were started, but {} sees only this one, so each would train alone. {}. For "
        "copies that are meant to be independent, pass --allow-singleton",
        evidence_, mpi_library_, remedy_);
  }
  if (rules.expected_ranks && ranks != *rules.expected_ranks) {
    reject("--expect-ranks is {0}, but {1} sees {2}. Run mpiexec -np {0} with the launcher of that MPI",
           *rules.expected_ranks, mpi_library_, ranks);
  }
}

}  // namespace bert
