// The limits that a scheduler or a container puts on this process through Linux's control groups, version 1 or 2.
#pragma once

#include <cstdint>
#include <optional>

#include "core/files.h"

namespace bert {

struct GroupLimits {
  // `root` is the folder that holds proc and sys.
  static GroupLimits read(const Path& root = "/");

  std::optional<int64_t> memory_bytes;
  std::optional<int> cores;  // of processor time, rounded down
};

}  // namespace bert
