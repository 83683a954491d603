// The time of a step on GPUs: the launches of gpu_work.h, at rates that are assumed. Nothing in it is measured.
// docs/performance.md states the assumptions, and its tables come from here by way of --dry-run.
#pragma once

#include "backend/cards.h"
#include "job/estimate/gpu_work.h"
#include "train/phase_plan.h"

namespace bert {

// What a card is assumed to sustain, each second.
struct GpuRates {
  static GpuRates assumed(const Card& card, Precision precision, const AttentionShape& attention);

  int multiprocessors;
  double product_flops;  // in whole waves of the largest tile
  double attention_flops;
  double memory_bytes;
};

struct GpuCluster {
  GpuRates rates;
  DeviceTraits traits;
  int ranks;
  double bus_bytes_per_second;  // of an all-reduce
};

// Launches run one after another, and no byte stays in the cache from one to the next.
double launch_seconds(const GpuRates& rates, const Launch& launch);

// On the plain path. `row` is the mean of the phase's sequences.
double step_seconds(const GpuCluster& cluster, const Config& config, const PhasePlan& plan, const WorkCounts& row);

}  // namespace bert
