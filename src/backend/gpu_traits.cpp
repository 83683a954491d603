#include "backend/gpu_traits.h"

#include <fmt/format.h>

#include "backend/cards.h"

namespace bert {
namespace {

// The shared memory that a block may ask for. A card that is present reports its own.
int shared_bytes_of(int generation) {
  if (generation < 70) return 48 << 10;
  if (generation == 70) return 96 << 10;
  if (generation < 80) return 64 << 10;
  if (generation == 80) return 163 << 10;
  if (generation == 90) return 227 << 10;
  return 99 << 10;  // that of sm_86 and sm_89, which no later card goes below
}

}  // namespace

DeviceTraits gpu_traits(const std::string& card, int generation, Precision precision, int64_t memory_bytes) {
  const Card* known = find_card(card);
  return {.description = fmt::format("cuda ({}, sm_{}, {})", card, generation, name_of(precision)),
          .precision = precision,
          .dtype = dtype_of(precision),
          .row_multiple = 256,  // so that few shapes occur, and each product's plan is found once
          .memory_bytes = memory_bytes,
          // An estimate: a product 1024 wide then has 4 waves of 128 x 256 tiles on an H100.
          .full_speed_tokens = 16384,
          .peak_flops = known != nullptr ? known->peak_flops(precision) : 0,
          .generation = generation,
          .max_shared_bytes = shared_bytes_of(generation)};
}

}  // namespace bert
