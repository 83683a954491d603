// Which of a run's checkpoints is the latest and which is the best, and the links that give those two stable names.
#pragma once

#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "checkpoint/checkpoint_folder.h"

namespace bert {

struct OwnCheckpoint {
  Path path;
  TrainerState state;
};

// Those whose state can be read and is of the place where they lie, up to `last_step`. Oldest first.
std::vector<OwnCheckpoint> own_checkpoints(const Path& output_dir, int phase,
                                           int64_t last_step = std::numeric_limits<int64_t>::max());

// The one with the best held-out loss or score among those that were measured on this data, or null.
const OwnCheckpoint* best_on(std::span<const OwnCheckpoint> checkpoints, const std::string& held_out);

struct NotableCheckpoints {
  // Where the run `stands`, the later steps of that phase do not count: they were passed over as damaged.
  static NotableCheckpoints of(const Path& output_dir, RunStep stands = {});

  std::optional<Path> latest;
  // Losses on other data or at another length do not compare. So this is of the last phase that was evaluated, and was
  // measured on the data of that phase's last evaluation.
  std::optional<Path> best;
};

// Points checkpoints/latest and checkpoints/best at them. If that cannot be done, it only warns.
void link_latest_and_best(const Path& output_dir, RunStep stands);

}  // namespace bert
