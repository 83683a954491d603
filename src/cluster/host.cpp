#include "cluster/host.h"

#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <iterator>
#include <sstream>
#include <string>
#include <vector>

#include "cluster/control_groups.h"
#include "core/errors.h"
#include "core/files.h"

namespace bert::host {
namespace {

std::string line_after(const Path& path, std::string_view prefix) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(prefix)) return line.substr(prefix.size());
  }
  return "";
}

int core_of(int cpu) {
  const std::string siblings =
      line_after(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu), "");
  return siblings.empty() ? cpu : std::atoi(siblings.c_str());
}

// Room for 8192 hardware threads.
using CpuMask = std::array<cpu_set_t, 8>;

CpuMask current_mask() {
  CpuMask mask{};
  if (sched_getaffinity(0, sizeof(mask), mask.data()) != 0) fail("cannot read this process's core binding");
  return mask;
}

Cores cores_in(const CpuMask& mask) {
  Cores cores;
  for (int cpu = 0; cpu < static_cast<int>(sizeof(mask) * 8); ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof(mask), mask.data())) cores.insert(core_of(cpu));
  }
  return cores;
}

}  // namespace

std::string name() {
  std::array<char, 256> text{};
  gethostname(text.data(), text.size() - 1);
  return text.data();
}

std::string to_text(const Cores& cores) {
  std::string text;
  for (const int core : cores) {
    const bool continues = cores.contains(core - 1);
    if (continues && cores.contains(core + 1)) continue;
    text += fmt::format("{}{}", continues ? "-" : text.empty() ? "" : ",", core);
  }
  return text;
}

std::map<int, int> numa_nodes(const Cores& cores, const Path& cpus) {
  std::map<int, int> nodes;
  for (const int core : cores) {
    std::error_code absent;
    for (const auto& entry : std::filesystem::directory_iterator(cpus / fmt::format("cpu{}", core), absent)) {
      const std::string name = entry.path().filename();
      if (name.starts_with("node")) nodes[core] = std::atoi(name.substr(4).c_str());
    }
  }
  return nodes;
}

std::string process_namespace() {
  std::error_code ignored;
  return fmt::format("{} {} {}", name(), line_after("/proc/sys/kernel/random/boot_id", ""),
                     std::filesystem::read_symlink("/proc/self/ns/pid", ignored).string());
}

std::string process_start(int64_t process) {
  const std::string line = line_after(fmt::format("/proc/{}/stat", process), "");
  std::istringstream after_name(line.substr(line.rfind(')') + 1));
  const std::vector<std::string> fields{std::istream_iterator<std::string>(after_name), {}};
  return fields.size() < 20 || fields[0] == "Z" || fields[0] == "X" ? "" : fields[19];
}

Cores bound_cores() {
  // With OMP_PROC_BIND, OpenMP has already narrowed this thread to the first of its places.
  Cores cores = cores_in(current_mask());
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> cpus(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, cpus.data());
    for (const int cpu : cpus) cores.insert(core_of(cpu));
  }
  return cores;
}

Cores allowed_cores() {
  // Ask for everything, see what the kernel grants, and put the binding back.
  const CpuMask bound = current_mask();
  CpuMask everything;
  std::memset(everything.data(), 0xFF, sizeof(everything));
  sched_setaffinity(0, sizeof(everything), everything.data());
  const CpuMask granted = current_mask();
  sched_setaffinity(0, sizeof(bound), bound.data());
  return cores_in(granted);
}

int64_t memory_bytes() {
  const int64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE);
  return std::min(physical, GroupLimits::read().memory_bytes.value_or(physical));
}

bool has_nvidia_gpu() {
  std::error_code error;
  const bool none_listed = std::filesystem::is_empty("/proc/driver/nvidia/gpus", error);
  return (!error && !none_listed) || std::filesystem::exists("/dev/nvidia0", error);
}

bool output_is_terminal() {
  const std::array launchers = {"mpiexec", "mpirun", "orterun", "prterun"};
  const std::array remote_daemons = {"orted", "prted", "slurmstepd", "palsd"};
  const auto is_one_of = [](const std::string& name, const auto& prefixes) {
    return std::ranges::any_of(prefixes, [&](const char* prefix) { return name.starts_with(prefix); });
  };
  for (int64_t process = getppid(); process > 1;) {
    const Path folder = fmt::format("/proc/{}", process);
    const std::string name = line_after(folder / "comm", "");
    if (is_one_of(name, launchers)) {
      std::error_code ignored;
      const std::string target = std::filesystem::read_symlink(folder / "fd/1", ignored).string();
      return target.starts_with("/dev/pts/") || target.starts_with("/dev/tty");
    }
    if (process == getppid() && is_one_of(name, remote_daemons)) return false;
    process = std::atoll(line_after(folder / "status", "PPid:").c_str());
  }
  return isatty(STDOUT_FILENO) != 0;
}

}  // namespace bert::host
