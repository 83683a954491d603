// Which GPU each rank takes, and whether the launch makes sense. Every rank decides alike from all ranks' reports.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "backend/precision.h"

namespace bert {

struct Gpu {
  std::string uuid;
  std::string name;
  int generation = 0;  // 80 for sm_80
  int64_t memory_bytes = 0;
};

// What one rank can see.
struct GpuReport {
  std::string host;
  int first_rank_of_host = 0;  // tells hosts apart even if they share a name
  std::vector<Gpu> gpus;
  std::string problem;            // why `gpus` is empty, with the remedy if there is one
  bool has_unusable_gpu = false;  // there is, or may be, a GPU behind that problem
};

struct GpuChoice {
  std::vector<int> index_by_rank;  // into that rank's `gpus`
  Precision precision = Precision::fp32;
  int64_t memory_bytes = 0;  // of the smallest card
  std::string warning;
};

// For `device: auto`: false only if no host has a GPU.
bool any_gpu(const std::vector<GpuReport>& reports);

// `precision` is absent for auto. Refuses a launch that would share a GPU or leave a rank without one.
GpuChoice choose_gpus(const std::vector<GpuReport>& reports, std::optional<Precision> precision);

}  // namespace bert
