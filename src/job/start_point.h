// Works out where a launch begins: from random weights, from init_from, from the newest sound checkpoint, or from
// another run's.
#pragma once

#include <optional>
#include <string>

#include "checkpoint/checkpoint_folder.h"
#include "cluster/world.h"
#include "config/config.h"

namespace bert {

// The command line's say in that.
struct StartRequest {
  std::optional<int> only_phase;
  std::optional<std::string> branch_from;
  bool accept_changes = false;
};

// Where this invocation takes up the run.
struct StartPoint {
  int phase = 1;                      // may be one past the last phase asked for: nothing is left to do
  std::optional<Path> weights;        // a checkpoint or init_from; absent for random weights
  std::optional<TrainerState> saved;  // of that checkpoint, if it belongs to this run or its parent
  bool resumes = false;               // `saved` lies within `phase`, which goes on from there
  std::optional<Path> history;        // the output_dir that has the steps so far. A parent's may be unknown
  bool is_branch_point = false;       // --branch-from names `saved`, so the recipe may change here
  bool makes_branch = false;          // and `weights` is still the parent's folder
};

// Rank 0 looks through output_dir, for all ranks.
StartPoint find_start_point(const World& world, const Config& config, const StartRequest& request);

}  // namespace bert
