#pragma once

#include <optional>

#include "data/dataset.h"
#include "dist/world.h"
#include "model/model.h"
#include "train/config.h"

namespace bert {

// A phase whose data has been checked, so that its length in steps is known.
struct PhasePlan {
  // The ranks share the checks.
  static PhasePlan open(const World& world, const Config& config, const PhaseConfig& phase);

  PhaseConfig config;
  Dataset train;
  std::optional<Dataset> eval;
  ModelOptions model;  // limits.sequences is the micro-batch size
};

}  // namespace bert
