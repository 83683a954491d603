// The simulated host, as the `run` script describes it in GPUSIM_* variables.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace gpusim {

// Limits common to every card.
constexpr size_t kDefaultSharedLimit = 48 << 10;
constexpr unsigned kMaxBlockThreads = 1024;
constexpr std::array<unsigned, 3> kMaxBlock = {1024, 1024, 64};
constexpr std::array<unsigned, 3> kMaxGrid = {0x7fffffff, 65535, 65535};

struct Card {
  int generation;  // 80 for sm_80
  const char* name;
  size_t memory_gib;
  int multiprocessors;
  int threads_per_multiprocessor;
  size_t shared_kib_per_block;  // after opting in
  size_t shared_kib_per_multiprocessor;
};

struct Settings {
  Card card;
  size_t memory_bytes;
  int driver_version;
  bool communication_first;
  std::vector<int> visible_gpus;  // the physical index of each CUDA ordinal
};

const Settings& settings();

std::array<uint8_t, 16> gpu_uuid(int physical_index);

// This process's MPI rank, known before MPI_Init and after MPI_Finalize.
std::optional<int> launcher_rank();

// Whether `--inject` asks for this failure in this process, at this call (counted from 1).
bool injected(std::string_view failure, uint64_t call = 1);

}  // namespace gpusim
