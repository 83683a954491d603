// What Linux says about this host and this process.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>

namespace bert::host {

std::string name();

// A core is named by its first hardware thread: a second thread adds nothing to a matrix product.
using Cores = std::set<int>;

// The cores that this process may run on now, and those that the job would allow it if nothing had bound it.
Cores bound_cores();
Cores allowed_cores();
// Such as "0-7,16".
std::string to_text(const Cores& cores);
// The NUMA node of each of these cores. It is empty if Linux names none.
std::map<int, int> numa_nodes(const Cores& cores, const std::filesystem::path& cpus = "/sys/devices/system/cpu");

// Physical memory, or the job's or container's limit if that is lower.
int64_t memory_bytes();
bool has_nvidia_gpu();
// Equal for two processes only if each can look the other up by its id.
std::string process_namespace();
// In clock ticks after boot, which tells a process from a later one with its id. Empty if it has ended.
std::string process_start(int64_t process);
// Whether standard output ends at a terminal. A launcher's own pseudo-terminal does not count.
bool output_is_terminal();

}  // namespace bert::host
