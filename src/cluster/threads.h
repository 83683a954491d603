// Decides how many threads each rank runs, so that a host's ranks use all its cores and share none.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cluster/host.h"

namespace bert {

class World;

// One host, as one of its ranks sees it.
struct CoreLayout {
  std::vector<host::Cores> bound;  // by local rank
  int local_rank = 0;
  int allowed = 0;                     // cores that the job may use here
  std::optional<int> quota;            // a container's limit, in cores
  std::optional<int> omp_num_threads;  // from the environment
  std::map<int, int> numa_node;        // of each core that the job may use
};

struct ThreadChoice {
  int threads = 1;
  std::string warning;  // empty if the cores are well used
};

// `requested` is the config's value. Without one, each core is shared among the ranks bound to it.
ThreadChoice choose_threads(const CoreLayout& layout, std::optional<int> requested);

// They matter to threads that share much memory, as in training.
enum class NumaNodes { ignored, matter };

// All ranks call this together. The warning is the job's first, and it has been logged.
ThreadChoice settle_threads(const World& world, std::optional<int> requested, NumaNodes nodes = NumaNodes::ignored);

}  // namespace bert
