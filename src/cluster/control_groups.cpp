#include "cluster/control_groups.h"

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

namespace bert {
namespace {

// The numbers that a kernel file starts with; none if it is absent or says "max".
std::vector<int64_t> numbers_in(const Path& path) {
  std::ifstream file(path);
  std::vector<int64_t> numbers;
  for (int64_t number = 0; file >> number;) numbers.push_back(number);
  return numbers;
}

// The folders of this process's group and its ancestors, since any of them may set a limit. Version 1 has a tree for
// each controller, and version 2 one tree, whose controller is "".
std::vector<Path> groups_of(const Path& root, const std::string& controller) {
  std::vector<Path> groups = {root / "sys/fs/cgroup" / controller};
  std::ifstream memberships(root / "proc/self/cgroup");
  // A line is like "4:cpu,cpuacct:/slurm/uid_1000/job_7".
  for (std::string id, names, path; std::getline(std::getline(std::getline(memberships, id, ':'), names, ':'), path);) {
    if (("," + names + ",").find("," + controller + ",") == std::string::npos) continue;
    for (const Path& part : Path(path).relative_path()) groups.push_back(groups.back() / part);
  }
  return groups;
}

template <class T>
void lower_to(std::optional<T>& limit, T value) {
  limit = std::min(limit.value_or(value), value);
}

}  // namespace

GroupLimits GroupLimits::read(const Path& root) {
  GroupLimits limits;
  const auto limit_memory = [&](const Path& file) {
    for (const int64_t bytes : numbers_in(file)) lower_to(limits.memory_bytes, bytes);
  };
  const auto limit_cores = [&](const Path& quota_file, const Path& period_file) {
    const std::vector<int64_t> quota = numbers_in(quota_file);
    const std::vector<int64_t> period = numbers_in(period_file);
    if (quota.empty() || period.empty() || quota.front() <= 0 || period.back() <= 0) return;
    lower_to(limits.cores, static_cast<int>(std::max<int64_t>(1, quota.front() / period.back())));
  };
  for (const Path& group : groups_of(root, "")) {
    limit_memory(group / "memory.max");
    limit_cores(group / "cpu.max", group / "cpu.max");
  }
  for (const Path& group : groups_of(root, "memory")) limit_memory(group / "memory.limit_in_bytes");
  for (const Path& group : groups_of(root, "cpu")) limit_cores(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us");
  return limits;
}

}  // namespace bert
