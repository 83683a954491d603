// What planning knows about a GPU. This needs no CUDA, so that a dry run can plan for a card that it cannot see.
#pragma once

#include <string>

#include "backend/backend.h"
#include "backend/precision.h"

namespace bert {

// `card` is the driver's name for it, and `generation` is 80 for sm_80.
DeviceTraits gpu_traits(const std::string& card, int generation, Precision precision, int64_t memory_bytes);

}  // namespace bert
