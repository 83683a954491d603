// Whether MPI agrees with the launcher about the size of the job. If it does not, every copy trains alone.
#pragma once

#include <functional>
#include <optional>
#include <string>

namespace bert {

struct LaunchRules {
  std::optional<int> expected_ranks;
  bool allow_singleton = false;
};

// What the environment says. Read it before MPI starts, since that sets variables of its own.
class Launcher {
 public:
  using Environment = std::function<const char*(const char* name)>;

  // `mpi_library` is this program's, for messages.
  Launcher(const Environment& environment, std::string mpi_library);

  // Whether any MPI launcher started this process, even as its only one.
  bool is_present() const { return is_present_; }
  // Under srun with no PMI server, Open MPI would abort as it starts. Each process must then go on without MPI.
  bool cannot_connect() const { return cannot_connect_; }
  void check(int ranks, const LaunchRules& rules) const;

 private:
  std::string mpi_library_;
  std::string evidence_;  // such as "PMI_SIZE=4"; empty if nothing says that there are several copies
  std::string remedy_;
  bool is_present_ = false;
  bool cannot_connect_;
};

}  // namespace bert
