// Runs a launch: block after block, and within a block each warp as far as it can go before the next.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "engine/kernel.h"
#include "engine/shared_memory.h"
#include "engine/warp.h"
#include "machine/memory.h"

namespace gpusim {

class Counters;

struct Launch {
  const Kernel* kernel;
  Dim grid;
  Dim block;
  size_t dynamic_shared;
  int device;
  std::vector<uint8_t> parameters;
};

// `counters` may be null.
void run_launch(const Launch& launch, Counters* counters);

// The state of the running block. One object serves all the blocks of a launch in turn.
class Block {
 public:
  Block(const Launch& what, Counters* counts);

  void run(Dim index);
  ThreadPlace place_of(unsigned thread) const;

  const Launch& launch;
  const Kernel& kernel;
  Counters* const counters;  // null without a profile
  const unsigned threads;
  SharedMemory shared;
  std::vector<uint8_t> local;  // kernel.local_bytes for each thread

  // For races between blocks. Serial numbers never repeat, so one below first_serial belongs to an earlier launch.
  const uint32_t first_serial;
  uint32_t serial = 0;
  bool launch_has_fenced = false;
  bool used_global_atomic = false;
  Allocation recent_allocation;  // saves a look-up for nearly every access

  // What a reducing barrier found.
  unsigned barrier_arrivals = 0;
  unsigned barrier_votes = 0;

 private:
  bool pass_barrier();

  Dim index_{};
  std::deque<Warp> warps_;
};

}  // namespace gpusim
