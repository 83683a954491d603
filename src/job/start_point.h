// Works out where a launch begins: from random weights, from init_from, or from the newest sound checkpoint.
#pragma once

#include <optional>

#include "checkpoint/checkpoint_folder.h"
#include "cluster/world.h"
#include "config/config.h"

namespace bert {

// Where this invocation takes up the run.
struct StartPoint {
  int phase = 1;                      // may be one past the last phase asked for: nothing is left to do
  std::optional<Path> weights;        // a checkpoint or init_from; absent for random weights
  std::optional<TrainerState> saved;  // of that checkpoint, if it belongs to this run
  bool resumes = false;               // `saved` lies within `phase`, which goes on from there
};

// Rank 0 looks through output_dir, for all ranks. `only_phase` is --phase.
StartPoint find_start_point(const World& world, const Config& config, std::optional<int> only_phase);

}  // namespace bert
