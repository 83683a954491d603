#include "machine/report.h"

#include <unistd.h>

#include <cstdio>

#include "machine/settings.h"

namespace gpusim {

void print_message(const std::string& message) {
  const std::optional<int> rank = launcher_rank();
  const std::string line = fmt::format("gpusim{}: {}\n", rank ? fmt::format(" (rank {})", *rank) : "", message);
  std::fputs(line.c_str(), stderr);
}

void exit_with_fault(const std::string& message) {
  std::fflush(stdout);
  print_message(message);
  _exit(kFaultStatus);  // exit handlers would call back into the simulator, whose lock is held
}

}  // namespace gpusim
