// What an ncclComm_t points to. Communicators are never deleted, so that the use of a closed one shows.
#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "machine/streams.h"
#include "nccl/collective.h"

struct ncclComm {
  struct Pending {
    std::shared_ptr<gpusim::Collective> collective;
    gpusim::Mark done;
  };

  gpusim::Membership member;
  std::deque<Pending> pending;  // in order of issue. After an abort they stay, since MPI may still use their buffers
  std::set<gpusim::CollectiveKind> connected;
  ncclResult_t async_error = ncclSuccess;
  bool finalized = false;
  bool closed = false;
  bool aborted = false;
  std::optional<std::chrono::steady_clock::time_point> peer_waiting_since;
};

namespace gpusim {

std::vector<ncclComm*>& communicators();

// Starts, once, the thread that keeps collectives moving while the host is busy elsewhere.
void start_background_progress();

}  // namespace gpusim
