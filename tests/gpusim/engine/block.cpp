#include "engine/block.h"

#include <algorithm>
#include <cfenv>

#include "machine/report.h"

namespace gpusim {
namespace {

uint32_t next_serial = 1;

}  // namespace

void run_launch(const Launch& launch, Counters* counters) {
  // The calling thread may flush subnormals or round otherwise, and must find its own settings again.
  std::fenv_t host_environment;
  std::fegetenv(&host_environment);
  std::fesetenv(FE_DFL_ENV);
  Block block(launch, counters);
  for (unsigned z = 0; z < launch.grid[2]; ++z) {
    for (unsigned y = 0; y < launch.grid[1]; ++y) {
      for (unsigned x = 0; x < launch.grid[0]; ++x) block.run({x, y, z});
    }
  }
  std::fesetenv(&host_environment);
}

Block::Block(const Launch& what, Counters* counts)
    : launch(what),
      kernel(*what.kernel),
      counters(counts),
      threads(what.block[0] * what.block[1] * what.block[2]),
      shared(kernel, what.dynamic_shared, threads),
      local(kernel.local_bytes * threads),
      first_serial(next_serial) {
  for (unsigned first = 0; first < threads; first += kWarpSize) warps_.emplace_back(*this, first);
}

ThreadPlace Block::place_of(unsigned thread) const {
  const Dim& size = launch.block;
  const Dim thread_index{thread % size[0], thread / size[0] % size[1], thread / size[0] / size[1]};
  return {launch.grid, size, index_, thread_index, thread, static_cast<unsigned>(launch.dynamic_shared)};
}

void Block::run(Dim index) {
  index_ = index;
  serial = next_serial++;
  used_global_atomic = false;
  shared.start_block();
  // Poisoned, not checked: the compiler copies the padding of structs through local memory.
  std::fill(local.begin(), local.end(), 0xff);
  for (Warp& warp : warps_) warp.restart();
  do {
    for (Warp& warp : warps_) warp.run();
  } while (pass_barrier());
  for (const Warp& warp : warps_) {
    for (const PendingCopy& copy : warp.pending_copies) shared.finish_copy(copy, warp.first_thread + copy.lane);
  }
}

// False once every warp has finished.
bool Block::pass_barrier() {
  const Instruction* barrier = nullptr;
  barrier_arrivals = barrier_votes = 0;
  for (const Warp& warp : warps_) {
    if (warp.finished()) continue;
    if (barrier != nullptr && barrier != &warp.barrier()) {
      warp.fault(
          warp.barrier(), 0,
          fmt::format("divergent barrier: other threads wait at PTX line {}", kernel.origins[barrier->origin].line));
    }
    barrier = &warp.barrier();
    barrier_arrivals += std::popcount(warp.live_lanes());
    if (barrier->run != nullptr)
      barrier_votes += std::popcount(warp.live_lanes() & warp.true_lanes(barrier->operand[1]));
  }
  if (barrier == nullptr) return false;
  shared.synchronise_block();
  for (Warp& warp : warps_) {
    if (!warp.finished()) warp.pass_barrier();
  }
  return true;
}

}  // namespace gpusim
